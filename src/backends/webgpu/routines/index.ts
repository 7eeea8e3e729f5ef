import type { Routine, RoutineTable } from "../../../device/routine.js";
import type { Gpu } from "../gpu.js";
import { attention } from "./attention.js";
import { convolution } from "./convolution.js";
import { grouped, matmul } from "./matmul.js";
import { argsort, topk } from "./sort.js";

export const ROUTINES: RoutineTable<Routine, [gpu: Gpu]> = {
  matmul,
  groupedMatmul: grouped,
  groupedOuter: grouped,
  argsort,
  topk,
  attention,
  convolution,
};

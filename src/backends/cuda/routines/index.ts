import type { Routine, RoutineTable } from "../../../device/routine.js";
import { attention, attentionBackward } from "./attention.js";
import { convolution, convolutionBackward } from "./convolution/index.js";
import { grouped } from "./grouped.js";
import type { Library } from "./library.js";
import { matmul } from "./matmul.js";
import { argsort } from "./sort.js";
import { topk } from "./topk.js";

export const ROUTINES: RoutineTable<Routine, [library: Library]> = {
  matmul,
  groupedMatmul: grouped,
  groupedOuter: grouped,
  argsort,
  sort: argsort,
  topk,
  attention,
  attentionBackward,
  convolution,
  convolutionBackward,
};

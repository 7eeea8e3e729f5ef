import type { RoutineTable } from "../../../device/routine.js";
import { attention, attentionBackward } from "./attention.js";
import { convolution, convolutionBackward } from "./convolution.js";
import { LINALG_ROUTINES } from "./linalg.js";
import { matmul } from "./matmul.js";
import type { NativeRoutine } from "./routine.js";
import { argsort } from "./sort.js";
import { topk } from "./topk.js";

export const ROUTINES: RoutineTable<NativeRoutine> = {
  matmul,
  argsort,
  topk,
  attention,
  attentionBackward,
  convolution,
  convolutionBackward,
  ...LINALG_ROUTINES,
};

import type { RoutineTable } from "../../../device/routine.js";
import { attention } from "./attention.js";
import { attentionBackward } from "./attention-backward.js";
import { convolution } from "./convolution.js";
import { matmul } from "./matmul.js";
import type { WasmRoutine } from "./routine.js";
import { argsort } from "./sort.js";

export const ROUTINES: RoutineTable<WasmRoutine> = { matmul, argsort, attention, attentionBackward, convolution };

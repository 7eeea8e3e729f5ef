import type { RoutineTable } from "../../../device/routine.js";
import { convolution } from "./convolution.js";
import { matmul } from "./matmul.js";
import type { WasmRoutine } from "./routine.js";
import { argsort } from "./sort.js";

export const ROUTINES: RoutineTable<WasmRoutine> = { matmul, argsort, convolution };

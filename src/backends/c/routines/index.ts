import type { RoutineTable } from "../../../device/routine.js";
import { matmul } from "./products.js";
import type { NativeRoutine } from "./routine.js";
import { argsort } from "./sort.js";

export const ROUTINES: RoutineTable<NativeRoutine> = { matmul, argsort };

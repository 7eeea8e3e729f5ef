import type { Routine, RoutineTable } from "../../../device/routine.js";
import type { Gpu } from "../gpu.js";

export const ROUTINES: RoutineTable<Routine, [gpu: Gpu]> = {};

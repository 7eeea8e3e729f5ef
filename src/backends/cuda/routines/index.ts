import type { Routine, RoutineTable } from "../../../device/routine.js";
import type { Library } from "./library.js";
import { matmul } from "./products.js";
import { argsort } from "./sort.js";

export const ROUTINES: RoutineTable<Routine, [library: Library]> = { matmul, argsort };

// The schedules and the low IR of a program's kernels on a CPU. Nothing is compiled.

import { simdTargetOf } from "../../dist/backends/c/render/kernel.js";
import { choose } from "../../dist/codegen/simd/choose/choose.js";
import { VECTOR_UNITS } from "../../dist/host/vector-units.js";
import { kernelsOf } from "./plans.js";

/** By the name of their vector unit. */
export const TARGETS = Object.fromEntries(VECTOR_UNITS.map((unit) => [unit.isa, simdTargetOf(unit)]));

/** The first version of each kernel of `fn`. */
export const versionsOf = (isa, fn, ...args) =>
  kernelsOf(fn, ...args).map((kernel) => choose(kernel, TARGETS[isa]).versions[0]);

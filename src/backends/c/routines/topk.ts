import type { DType } from "../../../base/dtype.js";
import type { Signature } from "../../../device/routine.js";
import { sortKeyMacros } from "../../c-family/macros.js";
import { fusesTopk, type SortCall, sortOf } from "../../calls.js";
import TOPK from "../native/topk.c.js";
import { nativeUnit, type Unit } from "../unit.js";
import type { NativeRoutine } from "./routine.js";
import { argsort, invokeOnRows } from "./sort.js";

const topkUnit = (dtype: DType): Unit => nativeUnit("topk", TOPK, sortKeyMacros(dtype));

/** As in native/topk.c. */
const workspaceBytes = (k: number): number => 16 * (2 * k + 256) + 16 * k;

const ROUTINE: NativeRoutine<SortCall["attributes"]> = {
  // The decomposition sorts.
  cost: argsort().cost,
  template: topkUnit,
  run(queue, call) {
    const work = sortOf(call);
    invokeOnRows(queue, topkUnit, work, workspaceBytes(work.k));
  },
};

export const topk = (signature: Signature) => (fusesTopk(signature) ? undefined : ROUTINE);

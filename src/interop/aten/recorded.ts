// What PyTorch knew of a call when it exported it. It settles what the arguments alone leave open.

import type { Device } from "../../base/device.js";
import type { DType } from "../../base/dtype.js";
import { param } from "../../ops/toolkit/index.js";

export interface RecordedTensor {
  readonly dtype: DType;
  /** `undefined` for a symbolic size. */
  readonly sizes: readonly (number | undefined)[];
  /** The dimensions that it moves along, from the longest stride to the shortest. Empty where values decide. */
  readonly order: readonly number[];
}

export interface Recorded {
  /** The tensors among the arguments, and among the results. */
  readonly operands: readonly RecordedTensor[];
  readonly results: readonly RecordedTensor[];
  /** Whether the result is an integer that the program takes to be no less than 0. */
  readonly givesSize: boolean;
  /** Whether the graph writes to any tensor after this call. */
  readonly precedesWrite: boolean;
}

/** Where a call is made. */
export interface Context {
  /** The program runs on one device, whichever it was exported on. */
  readonly device: Device;
  readonly isAutocast: boolean;
}

/** An operator of the table that has this parameter is given it. */
export const RECORDED = param.kind<Recorded>("what was recorded", (given) => given as Recorded)("recorded");

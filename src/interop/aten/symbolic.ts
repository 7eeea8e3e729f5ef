// The ATen operators that go between tensors and numbers, and those that assert.

import { symInt } from "../../api/sym-int.js";
import { isFloat } from "../../base/dtype.js";
import { Count } from "../../ir/node.js";
import {
  checked,
  defineDirect,
  defineOperator,
  fail,
  integerIn,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Size,
  wrapDim,
} from "../../ops/toolkit/index.js";
import { type PyNumber, SymFloat } from "./numbers.js";
import { RECORDED } from "./recorded.js";

const INPUT = param.tensor("input");

export const symSize = defineDirect(
  "symSize",
  [INPUT, param.int("dim")],
  (input, dim): Size => input.sizes[wrapDim(dim, input.ndim)],
);

export const symStride = defineDirect(
  "symStride",
  [INPUT, param.int("dim")],
  (input, dim): Size => input.layout.strides[wrapDim(dim, input.ndim)],
);

export const symNumel = defineDirect("symNumel", [INPUT], (input): Size => S.product(input.sizes));

export const symStorageOffset = defineDirect("symStorageOffset", [INPUT], (input): Size => input.layout.offset);

export const symIsContiguous = defineDirect(
  "symIsContiguous",
  [INPUT, param.text("memoryFormat").or("contiguous")],
  (input, memoryFormat): Size =>
    Number((memoryFormat.startsWith("channelsLast") ? input.movedim(1, -1) : input).isContiguous()),
);

/** A tensor's one element, which a trace does not read. */
export const item = defineDirect("item", [INPUT, RECORDED], (input, { givesSize }): PyNumber => {
  if (isFloat(input.dtype)) return new SymFloat(input.detach().reshape([]).double(), () => input.item() as number);
  return givesSize ? symInt(input.long()).size : integerIn(input.long(), "input");
});

export const assertAsync = defineOperator(
  "assert",
  [INPUT, param.text("assertMsg").or("the program's assertion failed")],
  (input, assertMsg): void => {
    const holds = P.cast(nodeOf(input), "bool");
    checked(holds, holds, assertMsg);
  },
);

/** What depends on values is checked on the device, so that the host need not wait for it. */
function assertSize(holds: Size, message: string): void {
  const count = S.unknownsOf(holds).find((unknown) => unknown instanceof Count);
  if (!count) requireThat(holds, message);
  else {
    const flag = P.scalar(holds, "bool", count.node.device);
    checked(flag, flag, message);
  }
}

export const assertScalar = defineDirect(
  "assert",
  [param.scalar("condition"), param.text("assertMsg")],
  (condition, assertMsg): void =>
    assertSize(condition instanceof S.Polynomial ? condition : Number(condition), assertMsg),
);

const constrainRange = (least: number) =>
  defineDirect(
    "assert",
    [param.size("size"), param.number("min").or(least), param.number("max").or(Infinity)],
    (size, min, max): void => {
      const isAbove = Number.isSafeInteger(min) ? S.ge(size, min) : 1;
      const isBelow = Number.isSafeInteger(max) ? S.le(size, max) : 1;
      assertSize(S.and(isAbove, isBelow), `a number that the program computes must be from ${min} to ${max}`);
    },
  );

export const symConstrainRange = constrainRange(-Infinity);
export const symConstrainRangeForSize = constrainRange(0);

/** Guards a cast that decomposition dropped, since it did nothing to the tensor that was traced. */
export const assertTensorMetadata = defineDirect(
  "assert",
  [param.tensor("a"), param.sizes("size").or(null), param.dtype("dtype").or(null)],
  (a, size, dtype): void => {
    if (dtype && a.dtype !== dtype) fail(`the program was exported for ${dtype} here, but has ${a.dtype}`, TypeError);
    if (size) requireSameShape(a.sizes, size, S.message`the program has the shape ${a.sizes} in place of ${size}`);
  },
);

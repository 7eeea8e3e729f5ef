import { UsageTypeError } from "../../base/errors.js";
import { asSize, type SizeLike } from "../../frontend/tensor/sym-int.js";
import { formatSize, type Size } from "../../sizes/index.js";

/** Python's `start:stop:step`. Make one with `slice`. */
export class Slice {
  /** @internal */
  constructor(
    /** @internal */
    readonly start: Size | null,
    /** @internal */
    readonly stop: Size | null,
    /** @internal */
    readonly step: Size,
  ) {}

  /** The call of `slice` that makes it. */
  toString(): string {
    const parts = [this.start, this.stop, ...(this.step === 1 ? [] : [this.step])];
    return parts.map((part) => (part === null ? "" : formatSize(part))).join(":");
  }
}

/** A start, a stop or a step, or `null` to leave it empty. */
type SlicePart = SizeLike | null;

/** `start:stop:step` as an index, with `null` for a part that is left empty. With no arguments it is `:`. */
export function slice(...parts: [] | [start: SlicePart, stop: SlicePart, step?: SlicePart]): Slice {
  if ((parts.length as number) === 1) {
    throw new UsageTypeError(
      "slice: Python and JavaScript read one argument differently; write slice(start, null) or slice(null, stop)",
    );
  }
  const [start = null, stop = null, step = null] = parts.map((part, i) => {
    const size = part === null || (part === undefined && i === 2) ? null : asSize(part);
    if (size === undefined)
      throw new UsageTypeError(`slice: each part must be a whole number or null, but one is ${String(part)}`);
    return size;
  });
  return new Slice(start, stop, step ?? 1);
}

// The types of elements that files hold. One that tensors lack is widened to the narrowest dtype with all its values.

import { bytesPerElement, type DType, isDType } from "../base/dtype.js";
import { HALF_CODECS } from "../base/half.js";

interface Widening {
  readonly dtype: DType;
  /** The bytes of one element in a file. */
  readonly width: number;
  /** Turns little-endian elements into those of `dtype`, or says why it can't. */
  widen(stored: Uint8Array, target: Uint8Array): string | undefined;
}

const wordsOf = (bytes: Uint8Array) => new Uint16Array(bytes.buffer, bytes.byteOffset, bytes.length / 2);

function unsigned(width: number, dtype: DType): Widening {
  const [narrow, wide] = [width / 2, bytesPerElement(dtype) / 2];
  return {
    dtype,
    width,
    widen(stored, target) {
      const [from, to] = [wordsOf(stored), wordsOf(target).fill(0)];
      for (let i = 0, j = 0; i < from.length; i += narrow, j += wide) {
        for (let word = 0; word < narrow; word++) to[j + word] = from[i + word];
        if (to[j + wide - 1] >= 0x8000) {
          const value = new DataView(stored.buffer, stored.byteOffset).getBigUint64(2 * i, true);
          return `it holds the uint64 ${value}, which is too large for int64, and tensors have no wider integers`;
        }
      }
      return undefined;
    },
  };
}

/** `bfloat16` holds every such value, and its range leaves room for the scales that come with them. */
function float8(decode: (byte: number) => number): Widening {
  return {
    dtype: "bfloat16",
    width: 1,
    widen(stored, target) {
      const table = new Uint16Array(256).map((_, byte) => HALF_CODECS.bfloat16.encode(decode(byte)));
      const to = wordsOf(target);
      for (let i = 0; i < stored.length; i++) to[i] = table[stored[i]];
      return undefined;
    },
  };
}

/** The value of a sign, an exponent and `fractionBits`, were no pattern kept for NaN or infinity. */
function finite(byte: number, fractionBits: number, bias: number): number {
  const [exponent, fraction] = [(byte & 0x7f) >> fractionBits, (byte % 2 ** fractionBits) / 2 ** fractionBits];
  return (byte & 0x80 ? -1 : 1) * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - bias);
}

const WIDENINGS = {
  uint16: unsigned(2, "int32"),
  uint32: unsigned(4, "int64"),
  uint64: unsigned(8, "int64"),
  float8_e4m3fn: float8((byte) => ((byte & 0x7f) === 0x7f ? NaN : finite(byte, 3, 7))),
  float8_e4m3fnuz: float8((byte) => (byte === 0x80 ? NaN : finite(byte, 3, 8))),
  float8_e5m2: float8((byte) => HALF_CODECS.float16.decode(byte << 8)),
  float8_e5m2fnuz: float8((byte) => (byte === 0x80 ? NaN : finite(byte, 2, 16))),
  float8_e8m0fnu: float8((byte) => (byte === 0xff ? NaN : 2 ** (byte - 127))),
};

/** By PyTorch's name. */
export type ElementType = DType | keyof typeof WIDENINGS;

export const isElementType = (name: unknown): name is ElementType =>
  isDType(name) || (typeof name === "string" && Object.hasOwn(WIDENINGS, name));

export const wideningOf = (type: ElementType): Widening | undefined => (isDType(type) ? undefined : WIDENINGS[type]);

/** The type that a format's table of `codes` spells as `code`. */
export const typeOfCode = (codes: Partial<Record<ElementType, string>>, code: unknown): ElementType | undefined =>
  (Object.keys(codes) as ElementType[]).find((type) => codes[type] === code);

/** The dtype that elements of `type` load as. */
export const dtypeFor = (type: ElementType): DType => wideningOf(type)?.dtype ?? (type as DType);

/** The bytes of one element in a file. */
export const widthOf = (type: ElementType): number => wideningOf(type)?.width ?? bytesPerElement(type as DType);

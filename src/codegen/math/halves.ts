// The 16-bit floats, for targets that have no instruction for them. Their bits lie in the low half of an int32.
// Each subroutine serves for any number of lanes, one included. All round to the nearest, ties to even.

import type { HalfDType } from "../../base/dtype.js";
import { subroutine } from "../low/builder.js";
import { add, apply, bitcast, cast, mul, sub, typeOf, variable, where } from "../low/expressions.js";
import type { Expression, Subroutine } from "../low/ir.js";
import { printType } from "../low/print.js";

/** What the biases of the two exponents differ by, in the place of a float32's. */
const REBIAS = (127 - 15) << 23;
/** The bits of the fraction that a float16 lacks. */
const DROPPED = 13;
const FLOAT16 = { sign: 0x8000, infinity: 0x7c00, nan: 0x7e00, leastNormal: 0x400 };
/** As float32s: the least normal float16, the first power of two that is too large, and 0.5. */
const [LEAST_NORMAL, TOO_LARGE, ONE_HALF] = [0x38800000, 0x47800000, 0x3f000000];
const FLOAT32_NAN = 0x7fc00000;

const typesOf = (lanes: number) => ({ floats: typeOf("float32", lanes), integers: typeOf("int32", lanes) });

/** Raises `bits` so that cutting off their last `count` rounds them. */
const raised = (bits: Expression, count: number): Expression =>
  apply("add", apply("add", bits, 2 ** (count - 1) - 1), apply("and", apply("shr", bits, count), 1));

export function decodeHalf(dtype: HalfDType, lanes: number): Subroutine {
  const { floats, integers } = typesOf(lanes);
  const half = variable("half", integers);
  return subroutine(`${dtype}_to_${printType(floats)}`, [half], floats, (b) => {
    if (dtype === "bfloat16") return bitcast(apply("shl", half, 16), "float32");
    const magnitude = b.let("magnitude", apply("and", half, FLOAT16.sign - 1));
    const rebiased = b.let("rebiased", add(apply("shl", magnitude, DROPPED), REBIAS));
    const normal = b.let("normal", where(apply("lt", magnitude, FLOAT16.infinity), rebiased, add(rebiased, REBIAS)));
    const subnormal = bitcast(mul(cast(magnitude, "float32"), 2 ** -24), "int32");
    const unsigned = b.let("positive", where(apply("lt", magnitude, FLOAT16.leastNormal), subnormal, normal));
    return bitcast(apply("or", unsigned, apply("shl", apply("and", half, FLOAT16.sign), 16)), "float32");
  });
}

/** A bfloat16 is the upper half of a float32, so it is rounded where it lies. */
export function roundToBfloat16(lanes: number): Subroutine {
  const { floats } = typesOf(lanes);
  const value = variable("value", floats);
  return subroutine(`round_to_bfloat16_${printType(floats)}`, [value], floats, (b) => {
    const rounded = b.let("rounded", apply("and", raised(bitcast(value, "int32"), 16), -0x10000));
    return bitcast(where(apply("ne", value, value), FLOAT32_NAN, rounded), "float32");
  });
}

export function encodeHalf(dtype: HalfDType, lanes: number): Subroutine {
  const { floats, integers } = typesOf(lanes);
  const value = variable("value", floats);
  return subroutine(`${printType(floats)}_to_${dtype}`, [value], integers, (b) => {
    if (dtype === "bfloat16")
      return bitcast(apply("shr", bitcast(apply("roundToBfloat16", value), "uint32"), 16), "int32");
    const bits = b.let("bits", bitcast(value, "int32"));
    const magnitude = b.let("magnitude", apply("and", bits, 0x7fffffff));
    const normal = b.let("normal", apply("shr", sub(raised(magnitude, DROPPED), REBIAS), DROPPED));
    // Adding 0.5 leaves a subnormal's bits, rounded, at the end of the sum.
    const subnormal = sub(bitcast(add(bitcast(magnitude, "float32"), 0.5), "int32"), ONE_HALF);
    const finite = b.let("bounded", where(apply("lt", magnitude, LEAST_NORMAL), subnormal, normal));
    const unsigned = b.let("positive", where(apply("lt", magnitude, TOO_LARGE), finite, FLOAT16.infinity));
    const sign = apply("and", apply("shr", bits, 16), FLOAT16.sign);
    return where(apply("ne", value, value), FLOAT16.nan, apply("or", unsigned, sign));
  });
}

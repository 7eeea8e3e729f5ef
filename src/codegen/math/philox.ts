// The operation `uniform` on vectors: Philox4x32-10.

import { subroutine } from "../low/builder.js";
import { apply, bitcast, cast, INT32, intrinsic, like, mul, typeOf, variable } from "../low/expressions.js";
import type { Expression, Subroutine } from "../low/ir.js";
import { printType } from "../low/print.js";

const ROUNDS = 10;
const MULTIPLIERS = [0xd2511f53, 0xcd9e8d57];
const KEY_STEPS = [0x9e3779b9, 0xbb67ae85];

/** Each 32-bit word is the low half of a 64-bit lane, whose high half counts for nothing. */
export function philox(lanes: number): Subroutine {
  const [words, floats] = [typeOf("uint64", lanes), typeOf("float64", lanes)];
  const parameters = ["seed", "draw", "element"].map((name) => variable(name, typeOf("int64", lanes)));
  const high = (word: Expression): Expression => apply("shr", word, 32);
  const product = (word: Expression, factor: number): Expression =>
    intrinsic({ name: "multiplyLowWords" }, words, word, like(factor, words));
  return subroutine(`philox_${printType(floats)}`, parameters, floats, (b) => {
    const [seed, draw, element] = parameters.map((parameter) => bitcast(parameter, "uint64"));
    const keys = [seed, high(seed)].map((key, i) => b.mutable(`key${i}`, key));
    const w = [element, high(element), draw, high(draw)].map((word, i) => b.mutable(`w${i}`, word));
    b.for(variable("round", INT32), { end: ROUNDS }, () => {
      const first = b.let("first", product(w[0], MULTIPLIERS[0]));
      const second = b.let("second", product(w[2], MULTIPLIERS[1]));
      b.assign(w[0], apply("xor", apply("xor", high(second), w[1]), keys[0]));
      b.assign(w[1], second);
      b.assign(w[2], apply("xor", apply("xor", high(first), w[3]), keys[1]));
      b.assign(w[3], first);
      for (const [i, key] of keys.entries()) b.assign(key, apply("add", key, KEY_STEPS[i]));
    });
    const upper = apply("shl", apply("and", w[0], 0xffffffe0), 21);
    const lower = apply("shr", apply("and", w[1], 0xffffffff), 6);
    return mul(cast(bitcast(apply("or", upper, lower), "int64"), "float64"), 2 ** -53);
  });
}

// Operations on truth values and on bits.

import { type BoolTensor, P } from "../toolkit/index.js";
import { asBool, binary, bits, integers, scalarOp, unary } from "./define.js";

/** Whether both are not zero. */
export const logicalAnd = binary<BoolTensor>("logicalAnd", asBool, P.and);
/** Whether either is not zero. */
export const logicalOr = binary<BoolTensor>("logicalOr", asBool, P.or);
/** Whether exactly one is not zero. */
export const logicalXor = binary<BoolTensor>("logicalXor", asBool, scalarOp("xor"));
/** Whether `input` is zero. */
export const logicalNot = unary<BoolTensor>("logicalNot", asBool, P.not);

/** `input & other`. */
export const bitwiseAnd = binary("bitwiseAnd", bits, P.and);
/** `input | other`. */
export const bitwiseOr = binary("bitwiseOr", bits, P.or);
/** `input ^ other`. */
export const bitwiseXor = binary("bitwiseXor", bits, scalarOp("xor"));
/** `~input`, which for `bool` is the opposite. */
export const bitwiseNot = unary("bitwiseNot", bits, P.not);
/** `input << other`. A count that is negative, or the dtype's width or more, shifts every bit out. */
export const bitwiseLeftShift = binary("bitwiseLeftShift", integers, scalarOp("shiftLeft"));
/** `input >> other`, which keeps the sign. */
export const bitwiseRightShift = binary("bitwiseRightShift", integers, scalarOp("shiftRight"));

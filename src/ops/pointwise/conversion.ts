import type { DType } from "../../base/dtype.js";
import {
  type BoolTensor,
  defineDirect,
  definePointwise,
  fail,
  overloaded,
  param,
  type Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { NON_BLOCKING } from "./define.js";

const convert = definePointwise(
  "to",
  [param.tensor("input"), param.device("device"), param.dtype("dtype")],
  (input, device, dtype): Tensor => tensorOf(toNode(input, dtype, device)),
);

const toDevice = defineDirect(
  "to",
  [
    param.tensor("input"),
    param.device("device").or(null),
    param.dtype("dtype").or(null),
    NON_BLOCKING,
    param.flag("copy").or(false),
  ],
  (input, device, dtype, _nonBlocking, copy): Tensor => {
    const [place, type] = [device ?? input.device, dtype ?? input.dtype];
    return copy || place !== input.device || type !== input.dtype ? convert(input, place, type) : input.alias();
  },
);

/** The tensor in another dtype, on another device, or as another tensor is. It shares memory if nothing changes. */
export const to = overloaded(
  toDevice,
  defineDirect(
    "to",
    [param.tensor("input"), param.dtype("dtype"), NON_BLOCKING, param.flag("copy").or(false)],
    (input, dtype, _nonBlocking, copy): Tensor => toDevice(input, { dtype, copy }),
  ),
  defineDirect(
    "to",
    [param.tensor("input"), param.tensor("other"), NON_BLOCKING, param.flag("copy").or(false)],
    (input, other, _nonBlocking, copy): Tensor => toDevice(input, other.device, other.dtype, { copy }),
  ),
);

const castTo = <Result extends Tensor = Tensor>(name: string, dtype: DType) =>
  defineDirect(name, [param.tensor("input")], (input): Result => toDevice(input, { dtype }) as Result);

/** `to("bool")`. */
export const bool = castTo<BoolTensor>("bool", "bool");
/** `to("uint8")`. */
export const byte = castTo("byte", "uint8");
/** `to("int8")`. */
export const char = castTo("char", "int8");
/** `to("int16")`. */
export const short = castTo("short", "int16");
/** `to("int32")`. */
export const int = castTo("int", "int32");
/** `to("int64")`. */
export const long = castTo("long", "int64");
/** `to("float16")`. */
export const half = castTo("half", "float16");
/** `to("bfloat16")`. */
export const bfloat16 = castTo("bfloat16", "bfloat16");
/** `to("float32")`. */
export const float = castTo("float", "float32");
/** `to("float64")`. */
export const double = castTo("double", "float64");

/** `to(dtype)`. */
export const type = defineDirect(
  "type",
  [param.tensor("input"), param.dtype("dtype"), NON_BLOCKING],
  (input, dtype): Tensor => toDevice(input, { dtype }),
);

/** The tensor in the dtype of `other`, and on its device. */
export const typeAs = defineDirect(
  "typeAs",
  [param.tensor("input"), param.tensor("other")],
  (input, other): Tensor => to(input, other),
);

/** `to("cpu")`. */
export const cpu = defineDirect("cpu", [param.tensor("input")], (input): Tensor => toDevice(input, "cpu"));

/** The tensor on a GPU, which is given by name or by number. By default a tensor that is on one stays there. */
export const cuda = defineDirect(
  "cuda",
  [param.tensor("input"), param.either(param.device, param.int)("device").or(null), NON_BLOCKING],
  (input, device): Tensor => {
    if (device === "cpu") fail('device must be a GPU, but is "cpu"');
    const fallback = input.device === "cpu" ? "cuda" : input.device;
    return toDevice(input, typeof device === "number" ? `cuda:${device}` : (device ?? fallback));
  },
);

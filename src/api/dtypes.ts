// Dtypes are strings. These names keep a ported `torch.float16` from being `undefined`, which would mean the default.

/** The dtype `"bool"`. */
export const bool = "bool";
/** The dtype `"uint8"`. */
export const uint8 = "uint8";
/** The dtype `"int8"`. */
export const int8 = "int8";
/** The dtype `"int16"`. */
export const int16 = "int16";
/** The dtype `"int32"`. */
export const int32 = "int32";
/** The dtype `"int64"`. */
export const int64 = "int64";
/** The dtype `"float16"`. */
export const float16 = "float16";
/** The dtype `"bfloat16"`. */
export const bfloat16 = "bfloat16";
/** The dtype `"float32"`. */
export const float32 = "float32";
/** The dtype `"float64"`. */
export const float64 = "float64";
/** The dtype `"complex64"`, whose parts are `float32`. */
export const complex64 = "complex64";
/** The dtype `"complex128"`, whose parts are `float64`. */
export const complex128 = "complex128";

export {
  complex64 as cfloat,
  complex128 as cdouble,
  float16 as half,
  float32 as float,
  float64 as double,
  int16 as short,
  int32 as int,
  int64 as long,
};

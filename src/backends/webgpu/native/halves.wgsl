// The 16-bit floats, two to a word. `pack2x16float` may round either way and overflow to anything, so it is not used.

fn from_float16(word: u32) -> vec2f { return unpack2x16float(word); }

fn from_bfloat16(word: u32) -> vec2f { return bitcast<vec2f>(vec2(word << 16, word & 0xffff0000)); }

// `bits` without their last `count`, rounded to the nearest, ties to even.
fn rounded(bits: vec4u, count: u32) -> vec4u {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> vec4(count)) & vec4(1))) >> vec4(count);
}

fn to_bfloat16(values: vec4f) -> vec4u {
  let bits = bitcast<vec4u>(values);
  return select(rounded(bits, 16), vec4(0x7fc0), (bits & vec4(0x7fffffff)) > vec4(0x7f800000));
}

fn to_float16(values: vec4f) -> vec4u {
  let bits = bitcast<vec4u>(values);
  let magnitude = bits & vec4(0x7fffffff);
  let normal = min(rounded(magnitude - (112 << 23), 13), vec4(0x7c00));
  let subnormal = vec4u(round(abs(values) * 0x1p24));
  let number = select(normal, subnormal, magnitude < vec4(113 << 23)) | ((bits >> vec4(16)) & vec4(0x8000));
  return select(number, vec4(0x7e00), magnitude > vec4(0x7f800000));
}

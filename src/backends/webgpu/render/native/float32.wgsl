// The arithmetic of float32, where WGSL promises too little. Its compilers may assume that there are no NaNs and no
// infinities, so those are told by their bits. Its division and its root may be off by several units in the last place.

// A float that no compiler can fold, or refuse as a constant: `arguments.zero` is known only to the host.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits | arguments.zero); }

fn opaque(a: f32) -> f32 { return from_bits(bitcast<u32>(a)); }

// The same, in a form that can't be shown to equal `opaque(a)`.
fn unfused(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) ^ arguments.zero); }

fn infinity() -> f32 { return from_bits(0x7f800000u); }

fn nan() -> f32 { return from_bits(0x7fc00000u); }

fn magnitude_bits(a: f32) -> u32 { return bitcast<u32>(a) & 0x7fffffffu; }

fn sign_bit(a: f32) -> u32 { return bitcast<u32>(a) & 0x80000000u; }

fn is_nan(a: f32) -> bool { return magnitude_bits(a) > 0x7f800000u; }

fn is_infinite(a: f32) -> bool { return magnitude_bits(a) == 0x7f800000u; }

fn is_finite(a: f32) -> bool { return magnitude_bits(a) < 0x7f800000u; }

fn are_ordered(a: f32, b: f32) -> bool { return max(magnitude_bits(a), magnitude_bits(b)) <= 0x7f800000u; }

fn eq_float32(a: f32, b: f32) -> bool { return (a == b) & are_ordered(a, b); }

fn lt_float32(a: f32, b: f32) -> bool { return (a < b) & are_ordered(a, b); }

fn le_float32(a: f32, b: f32) -> bool { return (a <= b) & are_ordered(a, b); }

fn max_float32(a: f32, b: f32) -> f32 { return select(a + b, max(a, b), are_ordered(a, b)); }

fn min_float32(a: f32, b: f32) -> f32 { return select(a + b, min(a, b), are_ordered(a, b)); }

fn neg_float32(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) ^ 0x80000000u); }

fn copysign_float32(a: f32, b: f32) -> f32 { return bitcast<f32>(magnitude_bits(a) | sign_bit(b)); }

// The first 12 bits of a significand. Products of those, and of what they leave, are exact.
fn head_of(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) & 0xfffff000u); }

// `whole - a * b`, for a product that is near `whole`. WGSL's `fma` need not be fused.
fn residual(whole: f32, a: f32, b: f32) -> f32 {
  let head = vec2f(head_of(a), head_of(b));
  let tail = vec2f(a, b) - head;
  return whole - head.x * head.y - head.x * tail.y - tail.x * head.y - tail.x * tail.y;
}

// Below this, the terms of a residual may underflow.
const LEAST_REFINED = 0x1p-78f;

// One step of Newton's method, so that a quotient which a float holds is exact.
fn div_float32(a: f32, b: f32) -> f32 {
  // The reciprocal of a huge divisor would underflow.
  let scale = select(1f, 0.25f, abs(b) > 0x1p126f);
  let divisor = opaque(b * scale);
  let rough = opaque((a * scale) / divisor);
  let refined = rough + residual(a, rough, b) * scale / divisor;
  return select(rough, refined, is_finite(refined) & (min(abs(a), min(abs(b), abs(rough))) > LEAST_REFINED));
}

fn sqrt_float32(a: f32) -> f32 {
  let rough = opaque(sqrt(a));
  let root = select(rough, rough + residual(a, rough, rough) * (0.5f / rough), a > LEAST_REFINED);
  return select(select(root, nan(), a < 0f), a, (a == 0f) | (bitcast<u32>(a) == 0x7f800000u) | is_nan(a));
}

// A finite magnitude is `significand_of` times 2 to the `exponent_of`.
fn significand_of(a: f32) -> u32 {
  return (bitcast<u32>(a) & 0x7fffffu) | select(0u, 0x800000u, magnitude_bits(a) >= 0x800000u);
}

fn exponent_of(a: f32) -> i32 { return max(i32(magnitude_bits(a) >> 23u), 1) - 150; }

// `a` times 2 to the `power`, which is from -252 to 254. One factor would not reach that far.
fn scaled(a: f32, power: i32) -> f32 {
  let first = power >> 1u;
  return opaque(a * bitcast<f32>((first + 127) << 23u)) * bitcast<f32>((power - first + 127) << 23u);
}

fn fmod_float32(a: f32, b: f32) -> f32 {
  if (!is_finite(a) || is_nan(b) || magnitude_bits(b) == 0u) { return nan(); }
  if (magnitude_bits(a) < magnitude_bits(b)) { return a; }
  var rest = significand_of(a) % significand_of(b);
  for (var places = exponent_of(a) - exponent_of(b); places > 0; places -= 8) {
    rest = (rest << u32(min(places, 8))) % significand_of(b);
  }
  return copysign_float32(scaled(f32(rest), exponent_of(b)), a);
}

// The significand times 2 to the exponent, truncated and wrapped around.
fn truncated(significand: int64, exponent: i32) -> int64 {
  let whole = select(shr_uint64(significand, u32(-exponent)), shl_int64(significand, u32(exponent)), exponent >= 0);
  return select(int64(), whole, abs(exponent) < 64);
}

fn float32_to_int64(a: f32) -> int64 {
  return negated_if(truncated(int64(significand_of(a), 0u), exponent_of(a)), sign_bit(a) != 0u);
}

// WGSL's conversion saturates.
fn float32_to_int32(a: f32) -> i32 { return select(i32(float32_to_int64(a).x), i32(a), abs(a) < 0x1p30f); }

// A shift whose lowest bit says whether any that were dropped were set, which is all that rounding needs of them.
fn shr_sticky(a: int64, count: u32) -> int64 {
  let kept = shr_uint64(a, min(count, 63u));
  return kept | int64(u32(any(shl_int64(kept, min(count, 63u)) != a)), 0u);
}

// The bits of the float that is nearest to `significand` times 2 to the `exponent`, in the format with so many bits of
// `fraction` and that `bias`. Ties go to even.
fn nearest_float(significand: int64, exponent: i32, fraction: u32, bias: i32) -> int64 {
  let zeros = leading_zeros(significand);
  let biased = exponent + 63 - i32(zeros) + bias;
  let normal = max(biased, 1);
  let guarded = shr_sticky(shl_int64(significand, zeros), 61u - fraction + u32(normal - biased));
  let rounded = shr_uint64(add_int64(guarded, int64(1u + ((guarded.x >> 2u) & 1u), 0u)), 2u);
  // The leading bit adds the last 1 to the exponent.
  let bits = add_int64(rounded, shl_int64(int64(u32(normal - 1), 0u), fraction));
  let overflow = shl_int64(int64(u32(2 * bias + 1), 0u), fraction);
  return select(select(bits, overflow, biased > 2 * bias), int64(), zeros == 64u);
}

fn int64_to_float32(a: int64) -> f32 {
  return bitcast<f32>(nearest_float(abs_int64(a), 0, 23u, 127).x | (a.y & 0x80000000u));
}

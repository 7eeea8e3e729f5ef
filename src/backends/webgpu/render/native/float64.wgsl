// float64 in integer arithmetic, for what operators keep in it on the way: random draws, numbers from the host, and
// sums that need its range. Sums, products, quotients and roots are rounded as IEEE 754 says.

// Its bits, the low word first.
alias float64 = vec2u;

const SIGN = float64(0u, 0x80000000u);

const ONE = float64(0u, 0x3ff00000u);

const TWO = float64(0u, 0x40000000u);

const INFINITY = float64(0u, 0x7ff00000u);

const NAN = float64(0u, 0x7ff80000u);

fn abs_float64(a: float64) -> float64 { return a & ~SIGN; }

fn neg_float64(a: float64) -> float64 { return a ^ SIGN; }

fn copysign_float64(a: float64, b: float64) -> float64 { return abs_float64(a) | (b & SIGN); }

fn is_zero_float64(a: float64) -> bool { return is_zero(abs_float64(a)); }

fn is_nan_float64(a: float64) -> bool { return lt_uint64(INFINITY, abs_float64(a)); }

fn is_finite_float64(a: float64) -> bool { return abs_float64(a).y < INFINITY.y; }

fn are_ordered_float64(a: float64, b: float64) -> bool { return !is_nan_float64(a) && !is_nan_float64(b); }

// An int64 that is in the same order, and the same for both zeros.
fn ordinal(a: float64) -> int64 { return negated_if(abs_float64(a), is_negative(a)); }

fn eq_float64(a: float64, b: float64) -> bool { return eq_int64(ordinal(a), ordinal(b)) && are_ordered_float64(a, b); }

fn lt_float64(a: float64, b: float64) -> bool { return lt_int64(ordinal(a), ordinal(b)) && are_ordered_float64(a, b); }

fn le_float64(a: float64, b: float64) -> bool { return le_int64(ordinal(a), ordinal(b)) && are_ordered_float64(a, b); }

fn max_float64(a: float64, b: float64) -> float64 { return select(b, a, lt_float64(b, a) || is_nan_float64(a)); }

fn min_float64(a: float64, b: float64) -> float64 { return select(b, a, lt_float64(a, b) || is_nan_float64(a)); }

// A finite magnitude, as `significand` times 2 to the `exponent`.
struct Parts {
  significand: int64,
  exponent: i32,
}

fn parts_of(a: float64) -> Parts {
  let biased = abs_float64(a).y >> 20u;
  return Parts(int64(a.x, (a.y & 0xfffffu) | (min(biased, 1u) << 20u)), i32(max(biased, 1u)) - 1075);
}

// The same, with so many `zeros` before the significand's first bit.
fn normal_parts_of(a: float64, zeros: u32) -> Parts {
  let parts = parts_of(a);
  let count = leading_zeros(parts.significand) - zeros;
  return Parts(shl_int64(parts.significand, count), parts.exponent - i32(count));
}

fn nearest_float64(significand: int64, exponent: i32, signed: float64) -> float64 {
  return nearest_float(significand, exponent, 52u, 1023) | (signed & SIGN);
}

fn int64_to_float64(a: int64) -> float64 { return nearest_float64(abs_int64(a), 0, a); }

fn float64_to_int64(a: float64) -> int64 {
  let parts = parts_of(a);
  return negated_if(truncated(parts.significand, parts.exponent), is_negative(a));
}

fn float32_to_float64(a: f32) -> float64 {
  let digits = significand_of(a);
  let zeros = countLeadingZeros(digits);
  let fraction = (digits << zeros) << 1u;
  let biased = select(2047u, u32(exponent_of(a) + 1054) - zeros, is_finite(a));
  return float64(fraction << 20u, select((biased << 20u) | (fraction >> 12u), 0u, digits == 0u) | sign_bit(a));
}

fn float64_to_float32(a: float64) -> f32 {
  let parts = parts_of(a);
  let bits = nearest_float(parts.significand, parts.exponent, 23u, 127).x | (a & SIGN).y;
  return bitcast<f32>(select(bits, 0x7fc00000u, is_nan_float64(a)));
}

fn uniform_float64(seed: int64, draw: int64, element: int64) -> float64 {
  return nearest_float64(philox(seed, draw, element), -53, ONE);
}

fn add_float64(a: float64, b: float64) -> float64 {
  let is_swapped = lt_uint64(abs_float64(a), abs_float64(b));
  let greater = select(a, b, is_swapped);
  let large = parts_of(greater);
  let small = parts_of(select(b, a, is_swapped));
  let aligned = shr_sticky(shl_int64(small.significand, 10u), u32(large.exponent - small.exponent));
  let sum = add_int64(shl_int64(large.significand, 10u), negated_if(aligned, is_negative(a ^ b)));
  let usual = nearest_float64(sum, large.exponent - 10, select(greater, a & b, is_zero(sum)));
  return select(select(greater, NAN, is_zero(sum)), usual, is_finite_float64(greater));
}

fn sub_float64(a: float64, b: float64) -> float64 { return add_float64(a, neg_float64(b)); }

fn mul_float64(a: float64, b: float64) -> float64 {
  let x = normal_parts_of(a, 1u);
  let y = normal_parts_of(b, 1u);
  let low = whole_product(x.significand.x, y.significand.x);
  let across = add_int64(whole_product(x.significand.x, y.significand.y), whole_product(x.significand.y, y.significand.x));
  let middle = add_int64(across, int64(low.y, 0u));
  let high = add_int64(whole_product(x.significand.y, y.significand.y), int64(middle.y, 0u));
  let usual = nearest_float64(high | int64(min(low.x | middle.x, 1u), 0u), x.exponent + y.exponent + 64, a ^ b);
  let is_undefined = is_zero_float64(a) || is_zero_float64(b) || !are_ordered_float64(a, b);
  return select(select(copysign_float64(INFINITY, a ^ b), NAN, is_undefined), usual, is_finite_float64(a) && is_finite_float64(b));
}

fn div_float64(a: float64, b: float64) -> float64 {
  let is_huge = !is_finite_float64(a) || is_zero_float64(b);
  let is_tiny = !is_finite_float64(b) || is_zero_float64(a);
  if ((is_huge && is_tiny) || !are_ordered_float64(a, b)) { return NAN; }
  if (is_huge || is_tiny) { return copysign_float64(select(float64(), INFINITY, is_huge), a ^ b); }
  let x = normal_parts_of(a, 1u);
  let y = normal_parts_of(b, 1u);
  var quotient = int64();
  var rest = x.significand;
  for (var i = 0; i < 57; i++) {
    let fits = le_uint64(y.significand, rest);
    quotient = shl_int64(quotient, 1u) | int64(u32(fits), 0u);
    rest = shl_int64(sub_int64(rest, select(int64(), y.significand, fits)), 1u);
  }
  return nearest_float64(quotient | int64(u32(!is_zero(rest)), 0u), x.exponent - y.exponent - 56, a ^ b);
}

fn sqrt_float64(a: float64) -> float64 {
  if (is_zero_float64(a) || eq_int64(a, INFINITY)) { return a; }
  if (!lt_uint64(a, INFINITY)) { return NAN; }
  let x = normal_parts_of(a, 1u);
  var digits = shl_int64(x.significand, u32(x.exponent & 1));
  var root = int64();
  var rest = int64();
  for (var i = 0; i < 57; i++) {
    rest = shl_int64(rest, 2u) | int64(digits.y >> 30u, 0u);
    digits = shl_int64(digits, 2u);
    let trial = shl_int64(root, 2u) | int64(1u, 0u);
    let fits = le_uint64(trial, rest);
    rest = sub_int64(rest, select(int64(), trial, fits));
    root = shl_int64(root, 1u) | int64(u32(fits), 0u);
  }
  return nearest_float64(root | int64(u32(!is_zero(rest)), 0u), (x.exponent >> 1u) - 25, a);
}

fn fmod_float64(a: float64, b: float64) -> float64 {
  if (!is_finite_float64(a) || is_nan_float64(b) || is_zero_float64(b)) { return NAN; }
  if (lt_uint64(abs_float64(a), abs_float64(b))) { return a; }
  let x = normal_parts_of(a, 1u);
  let y = normal_parts_of(b, 1u);
  var rest = x.significand;
  for (var places = x.exponent - y.exponent; places >= 0; places--) {
    rest = shl_int64(sub_int64(rest, select(int64(), y.significand, le_uint64(y.significand, rest))), 1u);
  }
  return nearest_float64(rest, y.exponent - 1, a);
}

// The next whole number towards zero, or else `away` from it.
fn made_whole(a: float64, away: bool) -> float64 {
  let places = -parts_of(a).exponent;
  let fraction = sub_int64(shl_int64(int64(1u, 0u), u32(clamp(places, 0, 52))), int64(1u, 0u));
  let below_one = copysign_float64(select(float64(), ONE, away && !is_zero_float64(a)), a);
  return select(add_int64(a, select(int64(), fraction, away)) & ~fraction, below_one, places > 52);
}

fn trunc_float64(a: float64) -> float64 { return made_whole(a, false); }

fn floor_float64(a: float64) -> float64 { return made_whole(a, is_negative(a)); }

fn ceil_float64(a: float64) -> float64 { return made_whole(a, !is_negative(a)); }

fn rint_float64(a: float64) -> float64 {
  // From 2^52 on, all float64s are whole.
  let rounder = float64(0u, 0x43300000u);
  let rounded = sub_float64(add_float64(abs_float64(a), rounder), rounder);
  return select(a, copysign_float64(rounded, a), lt_uint64(abs_float64(a), rounder));
}

// The functions of `math.h` on float32. WGSL's own may be right to only 11 bits, and are undefined at the edges.
// The series are Taylor's. The other polynomials are fits of the relative error at Chebyshev's nodes.

const PI = 3.141592653589793;

const LN2 = 0.6931471805599453;

const LOG2E = 1.4426950408889634;

// e^r - 1, for |r| <= ln(2) / 2.
fn expm1_near_zero(r: f32) -> f32 {
  let tail = 1. / 24. + r * (1. / 120. + r * (1. / 720. + r * (1. / 5040.)));
  return r + r * r * (0.5 + r * (1. / 6. + r * tail));
}

// 2 to the power of `a + b`. Their sum is taken only once its whole part has left.
fn exp2_of_sum(a: f32, b: f32) -> f32 {
  let whole = round(a + b);
  let rest = opaque(a - whole) + b;
  let power = scaled(1f + expm1_near_zero(rest * LN2), i32(whole));
  return select(select(power, infinity(), whole > 128f), 0f, whole < -151f);
}

fn exp2_float32(a: f32) -> f32 { return select(exp2_of_sum(a, 0f), a, is_nan(a)); }

fn exp_float32(a: f32) -> f32 {
  let x = clamp(a, -104f, 89f);
  let whole = round(x * LOG2E);
  // The first part of ln(2) is so short that its product is exact.
  let rest = opaque(x - whole * (355. / 512.)) - whole * (LN2 - 355. / 512.);
  return select(scaled(1f + expm1_near_zero(rest), i32(whole)), a, is_nan(a));
}

fn expm1_float32(a: f32) -> f32 {
  let near_zero = copysign_float32(expm1_near_zero(a), a);
  return select(exp_float32(a) - 1f, near_zero, lt_float32(abs(a), 0.35f));
}

// ln(1 + f), for 1 + f between the square roots of 1/2 and 2.
fn log_near_one(f: f32) -> f32 {
  let s = f / (2f + f);
  let square = s * s;
  return f - s * (f - square * (2. / 3. + square * (2. / 5. + square * (2. / 7. + square * (2. / 9.)))));
}

// For a positive `a`: the nearest power of 2, and the logarithm of what that leaves.
fn split_log(a: f32) -> vec2f {
  let bits = bitcast<i32>(f32(significand_of(a)));
  let power = (bits - 0x3f3504f3) >> 23u;
  return vec2f(f32(power + exponent_of(a)), log_near_one(bitcast<f32>(bits - (power << 23u)) - 1f));
}

// The logarithm of `a`, given what it is if that is positive and finite.
fn log_with_edges(a: f32, usual: f32) -> f32 {
  let not_negative = select(select(a, usual, is_finite(a)), nan(), sign_bit(a) != 0u);
  return select(not_negative, from_bits(0xff800000u), magnitude_bits(a) == 0u);
}

fn log_float32(a: f32) -> f32 {
  let parts = split_log(a);
  return log_with_edges(a, parts.x * (355. / 512.) + (parts.y + parts.x * (LN2 - 355. / 512.)));
}

fn log2_float32(a: f32) -> f32 {
  let parts = split_log(a);
  return log_with_edges(a, parts.x + parts.y * LOG2E);
}

fn log10_float32(a: f32) -> f32 { return div_float32(log_float32(a), 2.302585092994046f); }

fn log1p_float32(a: f32) -> f32 {
  return select(log_float32(1f + a), copysign_float32(log_near_one(a), a), lt_float32(abs(a - 0.06f), 0.35f));
}

fn logAddExp_float32(a: f32, b: f32) -> f32 {
  // Two infinities can't be subtracted.
  return max_float32(a, b) + log1p_float32(exp_float32(select(-abs(a - b), 0f, eq_float32(a, b))));
}

// Of a positive, finite base and a finite exponent.
fn positive_pow(base: f32, exponent: f32) -> f32 {
  if (exponent == round(exponent) && abs(exponent) <= 16f) {
    // Multiplying keeps exact what a float holds.
    var power = 1f;
    var square = base;
    for (var rest = u32(abs(exponent)); rest != 0u; rest >>= 1u) {
      if ((rest & 1u) == 1u) { power *= square; }
      square *= square;
    }
    return select(power, div_float32(1f, power), exponent < 0f);
  }
  let parts = split_log(base);
  let head = head_of(exponent);
  let estimate = exponent * (parts.x + parts.y * LOG2E);
  if (!lt_float32(abs(estimate), 200f)) { return select(0f, infinity(), (exponent > 0f) == (base > 1f)); }
  return exp2_of_sum(head * parts.x, (exponent - head) * parts.x + exponent * (parts.y * LOG2E));
}

fn pow_float32(a: f32, b: f32) -> f32 {
  if (magnitude_bits(b) == 0u || eq_float32(a, 1f)) { return 1f; }
  if (!are_ordered(a, b)) { return nan(); }
  let base = abs(a);
  let is_whole = is_infinite(b) || b == round(b);
  let is_odd = is_whole && abs(b) < 0x1p24f && (i32(b) & 1) == 1;
  var size = 1f;
  if (base == 0f || is_infinite(a) || is_infinite(b)) {
    if (base != 1f) { size = select(0f, infinity(), (b > 0f) == (base > 1f)); }
  } else if (a < 0f && !is_whole) {
    return nan();
  } else {
    size = positive_pow(base, b);
  }
  return select(size, copysign_float32(size, a), is_odd);
}

fn hypot_float32(a: f32, b: f32) -> f32 {
  let most = max(abs(a), abs(b));
  let scale = select(select(1f, 0x1p-80f, most > 0x1p50f), 0x1p80f, most < 0x1p-50f);
  let sides = vec2f(opaque(a * scale), opaque(b * scale));
  return select(sqrt_float32(dot(sides, sides)) / scale, infinity(), is_infinite(a) || is_infinite(b));
}

fn tanh_float32(a: f32) -> f32 {
  let grown = expm1_float32(2f * min(abs(a), 20f));
  return select(copysign_float32(div_float32(grown, grown + 2f), a), a, is_nan(a));
}

// e^a / 2, which is finite for a little longer than e^a.
fn half_exp(a: f32) -> f32 {
  let root = exp_float32(0.5f * a);
  return opaque(0.5f * root) * root;
}

fn sinh_float32(a: f32) -> f32 {
  let grown = expm1_float32(abs(a));
  return copysign_float32(select(half_exp(abs(a)), 0.5f * (grown + grown / (grown + 1f)), lt_float32(abs(a), 20f)), a);
}

fn cosh_float32(a: f32) -> f32 {
  let grown = exp_float32(abs(a));
  return select(half_exp(abs(a)), 0.5f * (grown + 1f / grown), lt_float32(abs(a), 20f));
}

fn asinh_float32(a: f32) -> f32 {
  let x = abs(a);
  let moderate = log1p_float32(x + x * x / (1f + sqrt(1f + x * x)));
  return copysign_float32(select(log_float32(x) + LN2, moderate, lt_float32(x, 0x1p12f)), a);
}

fn acosh_float32(a: f32) -> f32 {
  let excess = opaque(a - 1f);
  let moderate = log1p_float32(excess + sqrt_float32(excess * (excess + 2f)));
  return select(nan(), select(log_float32(a) + LN2, moderate, a < 0x1p12f), le_float32(1f, a));
}

fn atanh_float32(a: f32) -> f32 {
  let x = abs(a);
  return select(nan(), copysign_float32(0.5f * log1p_float32(div_float32(2f * x, 1f - x)), a), le_float32(x, 1f));
}

// The bits of 1 / (2 pi), after a word for the whole part.
const TURNS_PER_RADIAN = array(
  0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau,
);

fn turn_word(first_bit: u32) -> u32 {
  let at = min(first_bit / 32u, 6u);
  return shl_int64(int64(TURNS_PER_RADIAN[at + 1u], TURNS_PER_RADIAN[at]), first_bit % 32u).y;
}

// An angle as some quarter turns, and a rest of at most pi / 4 either way.
struct Angle {
  quarters: u32,
  rest: f32,
}

// The magnitude of `a`. It is reduced in integers, and the bits that would only give whole turns are left out.
fn reduced_angle(a: f32) -> Angle {
  if (abs(a) <= PI / 4.) { return Angle(0u, abs(a)); }
  let digits = significand_of(a);
  let first_bit = u32(exponent_of(a) + 32);
  let leading = whole_product(digits, turn_word(first_bit + 32u)) + int64(0u, digits * turn_word(first_bit));
  let turns = add_int64(leading, int64(whole_product(digits, turn_word(first_bit + 64u)).y, 0u));
  let quarters = (turns.y + 0x20000000u) >> 30u;
  let rest = turns - int64(0u, quarters << 30u);
  let size = dot(vec2f(abs_int64(rest)), vec2f(0x1p-63 * PI, 0x1p-31 * PI));
  return Angle(quarters, select(size, -size, is_negative(rest)));
}

fn sine_of(quarters: u32, r: f32) -> f32 {
  let s = r * r;
  let sine = r + r * s * (-1. / 6. + s * (1. / 120. + s * (-1. / 5040. + s * (1. / 362880.))));
  let cosine = 1f + s * (-0.5 + s * (1. / 24. + s * (-1. / 720. + s * (1. / 40320. - s * (1. / 3628800.)))));
  return bitcast<f32>(bitcast<u32>(select(sine, cosine, (quarters & 1u) == 1u)) ^ ((quarters & 2u) << 30u));
}

fn sin_float32(a: f32) -> f32 {
  let angle = reduced_angle(a);
  return select(nan(), sine_of(angle.quarters + (sign_bit(a) >> 30u), angle.rest), is_finite(a));
}

fn cos_float32(a: f32) -> f32 {
  let angle = reduced_angle(a);
  return select(nan(), sine_of(angle.quarters + 1u, angle.rest), is_finite(a));
}

fn tan_float32(a: f32) -> f32 { return div_float32(sin_float32(a), cos_float32(a)); }

fn atan2_float32(y: f32, x: f32) -> f32 {
  let least = min(abs(x), abs(y));
  let most = max(abs(x), abs(y));
  let ratio = select(div_float32(least, most), f32(most != 0f), least == most);
  let is_steep = ratio > 0.41421357f;
  let t = select(ratio, (ratio - 1f) / (ratio + 1f), is_steep);
  let s = t * t;
  var angle = t + t * s * (-0.3333333 + s * (0.19999537 + s * (-0.14263834 + s * (0.107426 - s * 0.06448613))));
  if (is_steep) { angle += PI / 4.; }
  if (abs(y) > abs(x)) { angle = PI / 2. - angle; }
  if (sign_bit(x) != 0u) { angle = PI - angle; }
  return select(nan(), copysign_float32(angle, y), are_ordered(x, y));
}

fn atan_float32(a: f32) -> f32 { return atan2_float32(a, 1f); }

fn asin_float32(a: f32) -> f32 { return atan2_float32(a, sqrt_float32((1f - a) * (1f + a))); }

fn acos_float32(a: f32) -> f32 { return atan2_float32(sqrt_float32((1f - a) * (1f + a)), a); }

// For |x| <= 1.
fn erf_near_zero(x: f32) -> f32 {
  let s = x * x;
  let tail = -0.026853692 + s * (0.005188099 + s * (-0.0008008189 + s * 7.847259e-5));
  return x * (1.1283791 + s * (-0.37612626 + s * (0.112835824 + s * tail)));
}

// e^(x^2) erfc(x), for x from 1 to 10.2.
fn scaled_erfc(x: f32) -> f32 {
  let t = 2f / (2f + x);
  let u = t - 0.4f;
  let tail = -0.107682854 + u * (-0.14653243 + u * (0.03546006 + u * 0.09437021));
  return t * (0.44750288 + u * (0.580376 + u * (0.5060576 + u * (0.20247696 + u * tail))));
}

fn erf_float32(a: f32) -> f32 {
  let x = min(abs(a), 4f);
  let size = select(1f - exp_float32(-x * x) * scaled_erfc(x), erf_near_zero(x), x < 1f);
  return select(copysign_float32(size, a), a, is_nan(a));
}

fn erfc_float32(a: f32) -> f32 {
  let x = min(abs(a), 10.2f);
  // The square of `head` is exact, so `exp` has no rounding error to magnify.
  let head = head_of(x);
  let far = exp_float32(-head * head) * (exp_float32((head - x) * (head + x)) * scaled_erfc(x));
  return select(select(select(far, 2f - far, a < 0f), 1f - erf_near_zero(a), x < 1f), a, is_nan(a));
}

// lgamma(2 + z), for |z| <= 0.5.
fn lgamma_near_two(z: f32) -> f32 {
  let tail = -0.007366478 + z * (0.0028667732 + z * (-0.0013124128 + z * 0.00059787056));
  return z * (0.42278433 + z * (0.32246697 + z * (-0.06735326 + z * (0.02058314 + z * tail))));
}

// For x >= -0.5.
fn lgamma_past_poles(x: f32) -> f32 {
  if (x < 0.5f) { return lgamma_near_two(x) - log_float32(abs(x * (1f + x))); }
  if (x < 1.5f) { return lgamma_near_two(x - 1f) - log_float32(x); }
  if (x >= 8f) {
    let inverse = 1f / x;
    return (x - 0.5f) * (log_float32(x) - 1f) + (0.4189385332 + inverse * (1. / 12. - inverse * inverse / 360.));
  }
  var product = 1f;
  var reduced = x;
  while (reduced > 2.5f) {
    reduced -= 1f;
    product *= reduced;
  }
  return lgamma_near_two(reduced - 2f) + log_float32(product);
}

fn lgamma_float32(a: f32) -> f32 {
  if (!is_finite(a)) { return abs(a); }
  let is_reflected = a < -0.5f;
  let direct = lgamma_past_poles(select(a, -a, is_reflected));
  if (!is_reflected) { return direct; }
  return select(-log_float32(abs(a * sin_float32(PI * (a - round(a)))) * (1. / PI)) - direct, infinity(), a == round(a));
}

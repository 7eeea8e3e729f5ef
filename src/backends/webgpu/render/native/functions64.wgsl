// The functions of float64 whose range or precision operators count on, to about 13 digits. Their series are loops, so
// that each operation is compiled once.

const LN2_FLOAT64 = float64(0xfefa39efu, 0x3fe62e42u);

const LOG2E_FLOAT64 = float64(0x652b82feu, 0x3ff71547u);

const PI_FLOAT64 = float64(0x54442d18u, 0x400921fbu);

fn from_whole(a: i32) -> float64 { return float32_to_float64(f32(a)); }

// 1 / a, from the float32 that is nearest to it and what that lacks.
fn reciprocal_of_whole(a: i32) -> float64 {
  let head = 1f / f32(a);
  return add_float64(float32_to_float64(head), float32_to_float64(residual(1f, head, f32(a)) * head));
}

// e^r - 1, for |r| <= 1/2.
fn expm1_series(r: float64) -> float64 {
  var sum = float64();
  for (var n = 13; n > 0; n--) { sum = mul_float64(mul_float64(r, reciprocal_of_whole(n)), add_float64(sum, ONE)); }
  return sum;
}

fn exp2_float64(a: float64) -> float64 {
  if (is_nan_float64(a)) { return a; }
  let whole = round(float64_to_float32(a));
  if (!lt_float32(abs(whole), 2000f)) { return select(INFINITY, float64(), is_negative(a)); }
  let rest = mul_float64(sub_float64(a, float32_to_float64(whole)), LN2_FLOAT64);
  let parts = parts_of(add_float64(expm1_series(rest), ONE));
  return nearest_float64(parts.significand, parts.exponent + i32(whole), ONE);
}

fn exp_float64(a: float64) -> float64 { return exp2_float64(mul_float64(a, LOG2E_FLOAT64)); }

fn expm1_float64(a: float64) -> float64 {
  if (lt_float64(abs_float64(a), float32_to_float64(0.5f))) { return expm1_series(a); }
  return sub_float64(exp_float64(a), ONE);
}

// ln(1 + f), for f from -1/4 to 1/2.
fn log1p_series(f: float64) -> float64 {
  let s = div_float64(f, add_float64(f, TWO));
  let square = mul_float64(s, s);
  var sum = float64();
  for (var n = 21; n > 0; n -= 2) { sum = add_float64(mul_float64(sum, square), reciprocal_of_whole(n)); }
  return mul_float64(add_float64(s, s), sum);
}

fn log2_float64(a: float64) -> float64 {
  if (is_zero_float64(a)) { return neg_float64(INFINITY); }
  if (!lt_uint64(a, INFINITY)) { return select(NAN, a, eq_int64(a, INFINITY)); }
  let parts = normal_parts_of(a, 0u);
  let places = 63 + i32(parts.significand.y >= 0xc0000000u);
  let f = sub_float64(nearest_float64(parts.significand, -places, ONE), ONE);
  return add_float64(from_whole(parts.exponent + places), mul_float64(log1p_series(f), LOG2E_FLOAT64));
}

fn log_float64(a: float64) -> float64 { return mul_float64(log2_float64(a), LN2_FLOAT64); }

fn log10_float64(a: float64) -> float64 { return mul_float64(log2_float64(a), float64(0x509f79ffu, 0x3fd34413u)); }

fn log1p_float64(a: float64) -> float64 {
  if (lt_float64(abs_float64(a), float32_to_float64(0.25f))) { return copysign_float64(log1p_series(a), a); }
  return log_float64(add_float64(a, ONE));
}

fn logAddExp_float64(a: float64, b: float64) -> float64 {
  let gap = select(sub_float64(a, b) | SIGN, float64(), eq_float64(a, b));
  return add_float64(max_float64(a, b), log1p_float64(exp_float64(gap)));
}

fn is_whole_float64(a: float64) -> bool { return eq_float64(trunc_float64(a), a); }

fn pow_float64(a: float64, b: float64) -> float64 {
  if (is_zero_float64(b) || eq_int64(a, ONE)) { return ONE; }
  if (lt_float64(a, float64()) && is_finite_float64(a) && !is_whole_float64(b)) { return NAN; }
  let base = abs_float64(a);
  let size = select(exp2_float64(mul_float64(b, log2_float64(base))), ONE, eq_int64(base, ONE));
  let is_odd = is_whole_float64(b) && (float64_to_int64(b).x & 1u) == 1u;
  return select(size, copysign_float64(size, a), is_odd);
}

// The sine of `a` plus some `quarters` of a turn.
fn sinusoid(a: float64, quarters: i32) -> float64 {
  let quarter = PI_FLOAT64 - float64(0u, 0x100000u);
  let whole = rint_float64(div_float64(a, quarter));
  let r = sub_float64(a, mul_float64(whole, quarter));
  let quadrant = i32(float64_to_int64(whole).x) + quarters;
  let square = mul_float64(r, r);
  let is_cosine = (quadrant & 1) == 1;
  var sum = ONE;
  for (var n = 15 + i32(is_cosine); n > 1; n -= 2) {
    sum = sub_float64(ONE, mul_float64(mul_float64(square, reciprocal_of_whole(n * (n - 1))), sum));
  }
  return select(mul_float64(sum, r), sum, is_cosine) ^ select(float64(), SIGN, (quadrant & 2) == 2);
}

fn sin_float64(a: float64) -> float64 { return select(sinusoid(a, 0), a, is_zero_float64(a)); }

fn cos_float64(a: float64) -> float64 { return sinusoid(a, 1); }

fn tan_float64(a: float64) -> float64 { return div_float64(sin_float64(a), cos_float64(a)); }

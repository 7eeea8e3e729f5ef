// The integer operations that WGSL lacks or defines otherwise. kernel/scalar-ops.ts says what each gives.

// WGSL gives the dividend for a divisor of 0.
fn truncDiv_int32(a: i32, b: i32) -> i32 { return select(a / b, 0, b == 0); }

// Some drivers get `%` wrong for negative operands.
fn rem_int32(a: i32, b: i32) -> i32 { return select(a - a / b * b, 0, b == 0); }

fn floorDiv_int32(a: i32, b: i32) -> i32 { return truncDiv_int32(a, b) - i32(rem_int32(a, b) != 0 && (a ^ b) < 0); }

fn mod_int32(a: i32, b: i32) -> i32 {
  let rest = rem_int32(a, b);
  return select(rest, rest + b, rest != 0 && (a ^ b) < 0);
}

fn shiftLeft_int32(a: i32, b: i32) -> i32 { return select(0, a << u32(b), u32(b) < 32u); }

fn shiftRight_int32(a: i32, b: i32) -> i32 { return a >> min(u32(b), 31u); }

fn intPow_int32(a: i32, b: i32) -> i32 {
  if (b < 0) { return select(0, select(1, a, (b & 1) == 1), abs(a) == 1); }
  var power = 1;
  var square = a;
  for (var rest = b; rest != 0; rest >>= 1u) {
    if ((rest & 1) == 1) { power *= square; }
    square *= square;
  }
  return power;
}

// Narrow integers are held in an i32.
fn wrap_int8(a: i32) -> i32 { return (a << 24u) >> 24u; }

fn wrap_int16(a: i32) -> i32 { return (a << 16u) >> 16u; }

fn wrap_uint8(a: i32) -> i32 { return a & 255; }

// The low word, and then the high one. A uint64 differs only in the functions that are applied to it.
alias int64 = vec2u;

fn int32_to_int64(a: i32) -> int64 { return int64(u32(a), u32(a >> 31u)); }

fn uint32_to_int64(a: u32) -> int64 { return int64(a, 0u); }

fn low_word(a: int64) -> u32 { return a.x; }

fn is_negative(a: int64) -> bool { return i32(a.y) < 0; }

fn is_zero(a: int64) -> bool { return (a.x | a.y) == 0u; }

fn eq_int64(a: int64, b: int64) -> bool { return all(a == b); }

fn lt_uint64(a: int64, b: int64) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn lt_int64(a: int64, b: int64) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }

fn le_uint64(a: int64, b: int64) -> bool { return !lt_uint64(b, a); }

fn le_int64(a: int64, b: int64) -> bool { return !lt_int64(b, a); }

fn min_int64(a: int64, b: int64) -> int64 { return select(b, a, lt_int64(a, b)); }

fn max_int64(a: int64, b: int64) -> int64 { return select(a, b, lt_int64(a, b)); }

fn add_int64(a: int64, b: int64) -> int64 { return int64(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }

fn sub_int64(a: int64, b: int64) -> int64 { return int64(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn neg_int64(a: int64) -> int64 { return sub_int64(int64(), a); }

fn negated_if(a: int64, condition: bool) -> int64 { return select(a, neg_int64(a), condition); }

fn abs_int64(a: int64) -> int64 { return negated_if(a, is_negative(a)); }

fn whole_product(a: u32, b: u32) -> int64 {
  let low = vec2u(a, b) & vec2u(0xffffu);
  let high = vec2u(a, b) >> vec2u(16u);
  let first = high.x * low.y + ((low.x * low.y) >> 16u);
  let second = low.x * high.y + (first & 0xffffu);
  return int64(a * b, high.x * high.y + (first >> 16u) + (second >> 16u));
}

fn mul_int64(a: int64, b: int64) -> int64 { return whole_product(a.x, b.x) + int64(0u, a.x * b.y + a.y * b.x); }

// These three take a count below 64. WGSL's shifts take theirs modulo 32.
fn shl_int64(a: int64, count: u32) -> int64 {
  let low = a.x << count;
  return select(int64(low, (a.y << count) | ((a.x >> 1u) >> ~count)), int64(0u, low), count >= 32u);
}

fn shr_uint64(a: int64, count: u32) -> int64 {
  let high = a.y >> count;
  return select(int64((a.x >> count) | ((a.y << 1u) << ~count), high), int64(high, 0u), count >= 32u);
}

fn shr_int64(a: int64, count: u32) -> int64 {
  let signs = int64(u32(i32(a.y) >> 31u));
  return shr_uint64(a ^ signs, count) ^ signs;
}

fn shiftLeft_int64(a: int64, b: int64) -> int64 { return select(int64(), shl_int64(a, b.x), b.y == 0u && b.x < 64u); }

fn shiftRight_int64(a: int64, b: int64) -> int64 { return shr_int64(a, select(63u, min(b.x, 63u), b.y == 0u)); }

fn leading_zeros(a: int64) -> u32 { return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u); }

struct Division {
  quotient: int64,
  remainder: int64,
}

fn divide_uint64(a: int64, b: int64) -> Division {
  if (is_zero(b)) { return Division(); }
  if ((a.y | b.y) == 0u) { return Division(int64(a.x / b.x, 0u), int64(a.x % b.x, 0u)); }
  var result = Division(int64(), a);
  for (var place = i32(leading_zeros(b)) - i32(leading_zeros(a)); place >= 0; place--) {
    let part = shl_int64(b, u32(place));
    let fits = le_uint64(part, result.remainder);
    result.quotient = shl_int64(result.quotient, 1u) | int64(u32(fits), 0u);
    result.remainder = sub_int64(result.remainder, select(int64(), part, fits));
  }
  return result;
}

fn quotient_uint64(a: int64, b: int64) -> int64 { return divide_uint64(a, b).quotient; }

fn remainder_uint64(a: int64, b: int64) -> int64 { return divide_uint64(a, b).remainder; }

fn divide_truncating(a: int64, b: int64) -> Division {
  let sizes = divide_uint64(abs_int64(a), abs_int64(b));
  return Division(negated_if(sizes.quotient, is_negative(a ^ b)), negated_if(sizes.remainder, is_negative(a)));
}

fn divide_flooring(a: int64, b: int64) -> Division {
  let truncated = divide_truncating(a, b);
  if (is_zero(truncated.remainder) || !is_negative(a ^ b)) { return truncated; }
  return Division(sub_int64(truncated.quotient, int64(1u, 0u)), add_int64(truncated.remainder, b));
}

fn truncDiv_int64(a: int64, b: int64) -> int64 { return divide_truncating(a, b).quotient; }

fn rem_int64(a: int64, b: int64) -> int64 { return divide_truncating(a, b).remainder; }

fn floorDiv_int64(a: int64, b: int64) -> int64 { return divide_flooring(a, b).quotient; }

fn mod_int64(a: int64, b: int64) -> int64 { return divide_flooring(a, b).remainder; }

fn intPow_int64(a: int64, b: int64) -> int64 {
  let one = int64(1u, 0u);
  if (is_negative(b)) { return select(int64(), select(one, a, (b.x & 1u) == 1u), eq_int64(abs_int64(a), one)); }
  var power = one;
  var square = a;
  for (var rest = b; !is_zero(rest); rest = shr_uint64(rest, 1u)) {
    if ((rest.x & 1u) == 1u) { power = mul_int64(power, square); }
    square = mul_int64(square, square);
  }
  return power;
}

// The 53 bits of `uniform`.
fn philox(seed: int64, draw: int64, element: int64) -> int64 {
  var key = seed;
  var words = vec4u(element, draw);
  for (var i = 0; i < 10; i++) {
    let first = whole_product(words.x, 0xd2511f53u);
    let second = whole_product(words.z, 0xcd9e8d57u);
    words = vec4u(second.y ^ words.y ^ key.x, second.x, first.y ^ words.w ^ key.y, first.x);
    key += vec2u(0x9e3779b9u, 0xbb67ae85u);
  }
  return int64(((words.x >> 5u) << 26u) | (words.y >> 6u), words.x >> 11u);
}

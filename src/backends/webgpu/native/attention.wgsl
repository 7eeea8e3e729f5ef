// What both shaders of attention share. They never hold all scores: for each block of keys they update a query's greatest
// score, its sum of weights and its weighted values. A tensor's strides are those of the batch, the heads, the rows and
// the columns, and it has an offset of its own.

const KEY_VECTORS = (KEY_WIDTH + 3) / 4;
const VALUE_VECTORS = (VALUE_WIDTH + 3) / 4;
// Stands for the score of a hidden key. WGSL has no constant for infinity.
const LEAST = -0x1.fffffep127f;

// Where the rows of one head start.
struct Head { query: u32, key: u32, value: u32, mask: u32, spans: u32, out: u32, log_sum: u32 }

fn head_of(index: u32) -> Head {
  let own = vec2(index / args.heads, index % args.heads);
  let common_to = vec2(own.x, own.y / args.heads_per_key);
  return Head(
    args.query_offset + dot(own, args.query_strides.xy),
    args.key_offset + dot(common_to, args.key_strides.xy),
    args.value_offset + dot(common_to, args.value_strides.xy),
    args.mask_offset + dot(own, args.mask_strides.xy),
    args.spans_offset + dot(own, args.spans_strides.xy),
    args.out_offset + dot(own, args.out_strides.xy),
    args.log_sum_offset + dot(own, args.log_sum_strides.xy),
  );
}

// The keys that a query may see. Only where there are holes among them does a boolean mask need reading.
struct Span { first: u32, end: u32, has_holes: bool }

fn span_of(head: Head, row: u32) -> Span {
  if (row >= args.queries) { return Span(args.keys, 0, false); }
  var span = Span(0, args.keys, false);
  if (HAS_SPANS) {
    let at = 2 * (head.spans + row * args.spans_strides.z);
    let end = bitcast<i32>(spans_word(at + 1));
    span = Span(spans_word(at), min(u32(abs(end)), args.keys), end < 0);
  }
  if (IS_CAUSAL) { span.end = min(span.end, row + 1); }
  return span;
}

fn mask_place(head: Head, row: u32, key: u32) -> u32 { return head.mask + dot(vec2(row, key), args.mask_strides.zw); }

fn sees(head: Head, span: Span, row: u32, key: u32) -> bool {
  if (key < span.first || key >= span.end) { return false; }
  if (!span.has_holes) { return true; }
  let at = mask_place(head, row, key);
  return extractBits(mask_word(at / 4), at % 4 * 8, 8) != 0;
}

// Of a key that the query sees.
fn score_of(head: Head, row: u32, key: u32, product: f32) -> f32 {
  let score = product * bitcast<f32>(args.scale);
  if (HAS_BIAS) { return score + bias_at(mask_place(head, row, key)); }
  return score;
}

fn query_vector(head: Head, row: u32, vector: u32) -> vec4f {
  if (row >= args.queries || vector >= KEY_VECTORS) { return vec4f(); }
  return query_four(head.query + row * args.query_strides.z + 4 * vector, 1, KEY_WIDTH - 4 * vector);
}

// Keys and values read as zeros from `end` on.
fn key_vector(head: Head, row: u32, end: u32, vector: u32) -> vec4f {
  if (row >= end || vector >= KEY_VECTORS) { return vec4f(); }
  return key_four(head.key + row * args.key_strides.z + 4 * vector, 1, KEY_WIDTH - 4 * vector);
}

fn value_vector(head: Head, row: u32, end: u32, vector: u32) -> vec4f {
  if (row >= end || vector >= VALUE_VECTORS) { return vec4f(); }
  return value_four(head.value + row * args.value_strides.z + 4 * vector, 1, VALUE_WIDTH - 4 * vector);
}

fn is_zero(total: f32) -> bool { return bitcast<u32>(total) == 0; }

// A query that sees no key gives zeros, and a logarithm of -Infinity.
fn store(head: Head, row: u32, vector: u32, sums: vec4f, top: f32, total: f32) {
  if (row >= args.queries || vector >= VALUE_VECTORS) { return; }
  let at = head.out + row * args.out_strides.z + 4 * vector;
  set_out_four(at, VALUE_WIDTH - 4 * vector, sums / select(total, 1, is_zero(total)));
  if (vector == 0) {
    let bits = select(bitcast<u32>(top + log(total)), 0xff800000, is_zero(total));
    set_log_sum_word(head.log_sum + row * args.log_sum_strides.z, bits);
  }
}

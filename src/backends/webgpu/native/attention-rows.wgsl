// Attention for few queries, as in decoding. A workgroup has one, and takes a key for each thread at a time. Then its
// threads form SLICES, each of which weighs whole values for some of those keys.

#include "attention.wgsl"

const SLICES = THREADS / VALUE_VECTORS;
const SIDE = 16u;

var<workgroup> weights: array<f32, THREADS>;
var<workgroup> tops: array<f32, THREADS>;
var<workgroup> row_tops: array<f32, THREADS / SIDE>;
var<workgroup> slice_sums: array<vec4f, THREADS>;
var<workgroup> slice_totals: array<f32, SLICES>;

fn greatest(own: f32, thread: u32) -> f32 {
  var top = own;
  tops[thread] = own;
  workgroupBarrier();
  if (thread < THREADS / SIDE) {
    for (var i = 1u; i < trips(SIDE); i++) { top = max(top, tops[i * (THREADS / SIDE) + thread]); }
    row_tops[thread] = top;
  }
  workgroupBarrier();
  for (var i = 0u; i < trips(THREADS / SIDE); i++) { top = max(top, row_tops[i]); }
  return top;
}

fn run(group: u32, thread: u32) {
  let head = head_of(group / args.queries);
  let row = group % args.queries;
  let span = span_of(head, row);
  let slice = thread / VALUE_VECTORS;
  let vector = thread % VALUE_VECTORS;
  var top = LEAST;
  var total = 0.0;
  var sums = vec4f();
  for (var start = span.first; start < span.end; start += THREADS) {
    let key = start + thread;
    let is_seen = sees(head, span, row, key);
    var score = LEAST;
    if (is_seen) {
      var products = vec4f();
      for (var i = 0u; i < trips(KEY_VECTORS); i++) {
        products = fma(query_vector(head, row, i), key_vector(head, key, span.end, i), products);
      }
      score = score_of(head, row, key, dot(products, vec4(1.0)));
    }
    let new_top = greatest(max(top, score), thread);
    let decay = exp(top - new_top);
    top = new_top;
    weights[thread] = select(0, exp(score - top), is_seen);
    workgroupBarrier();
    total *= decay;
    sums *= decay;
    for (var each = slice; slice < SLICES && each < min(THREADS, span.end - start); each += SLICES) {
      total += weights[each];
      sums = fma(vec4(weights[each]), value_vector(head, start + each, span.end, vector), sums);
    }
  }

  slice_sums[thread] = sums;
  if (vector == 0 && slice < SLICES) { slice_totals[slice] = total; }
  workgroupBarrier();
  if (slice > 0) { return; }
  for (var each = 1u; each < trips(SLICES); each++) {
    sums += slice_sums[each * VALUE_VECTORS + vector];
    total += slice_totals[each];
  }
  store(head, row, vector, sums, top, total);
}

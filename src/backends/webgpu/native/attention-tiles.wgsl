// Attention for many queries. A workgroup has QUERIES of them and takes KEYS keys at a time. A thread has four queries:
// first their scores for four keys, and then their sums for every LANES-th vector of the values.

#include "attention.wgsl"
#include "blocks.wgsl"

const LANES = KEYS / 4;
const VALUE_BLOCKS = (VALUE_VECTORS + LANES - 1) / LANES;
// So many vectors of each key are in workgroup memory at once. An odd pitch spreads the keys over the banks.
const CHUNK = min(KEY_VECTORS, 16);
const PITCH = CHUNK | 1;

var<workgroup> keys: array<vec4f, KEYS * PITCH>;
// A thread's vector has its four queries.
var<workgroup> weights: array<array<vec4f, QUERIES / 4 + 1>, KEYS>;
var<workgroup> exchanged: array<vec4f, THREADS>;

// A row for each of the thread's keys, which are LANES apart from `start + lane` on.
fn products_of(head: Head, row: u32, start: u32, end: u32, thread: u32) -> mat4x4f {
  var products: mat4x4f;
  for (var chunk = 0u; chunk < KEY_VECTORS; chunk += CHUNK) {
    if (chunk > 0) { workgroupBarrier(); }
    for (var i = 0u; i < (KEYS * CHUNK + THREADS - 1) / THREADS; i++) {
      let key = (i * THREADS + thread) / CHUNK;
      let vector = (i * THREADS + thread) % CHUNK;
      if (key < KEYS) { keys[key * PITCH + vector] = key_vector(head, start + key, end, chunk + vector); }
    }
    workgroupBarrier();
    for (var vector = 0u; vector < CHUNK; vector++) {
      var own_keys: mat4x4f;
      var queries: mat4x4f;
      for (var i = 0u; i < 4; i++) {
        own_keys[i] = keys[(i * LANES + thread % LANES) * PITCH + vector];
        queries[i] = query_vector(head, row + i, chunk + vector);
      }
      products = add_product(products, own_keys, transpose(queries));
    }
  }
  return products;
}

fn run(group: u32, thread: u32) {
  let tiles = (args.queries + QUERIES - 1) / QUERIES;
  let head = head_of(group / tiles);
  // Causal tiles differ in their work, and the longest start first.
  let first_row = (tiles - 1 - group % tiles) * QUERIES;
  let block = thread / LANES;
  let lane = thread % LANES;
  let row = first_row + 4 * block;
  var first = args.keys;
  var end = 0u;
  for (var i = 0u; i < QUERIES; i++) {
    let span = span_of(head, first_row + i);
    first = min(first, span.first);
    end = max(end, span.end);
  }
  let spans = array(span_of(head, row), span_of(head, row + 1), span_of(head, row + 2), span_of(head, row + 3));

  var top = vec4(LEAST);
  var total = vec4f();
  // A row for each of a vector's columns.
  var sums: array<mat4x4f, VALUE_BLOCKS>;
  for (var start = first; start < end; start += KEYS) {
    var scores = products_of(head, row, start, end, thread);
    var seen: array<vec4<bool>, 4>;
    var new_top = top;
    for (var j = 0u; j < 4; j++) {
      let key = start + j * LANES + lane;
      for (var i = 0u; i < 4; i++) {
        seen[j][i] = sees(head, spans[i], row + i, key);
        if (seen[j][i]) { scores[j][i] = score_of(head, row + i, key, scores[j][i]); }
      }
      new_top = max(new_top, select(top, scores[j], seen[j]));
    }
    exchanged[thread] = new_top;
    workgroupBarrier();
    for (var each = 0u; each < LANES; each++) { new_top = max(new_top, exchanged[block * LANES + each]); }

    let decay = exp(top - new_top);
    top = new_top;
    total *= decay;
    for (var j = 0u; j < 4; j++) {
      let weight = select(vec4f(), exp(scores[j] - top), seen[j]);
      weights[j * LANES + lane][block] = weight;
      total += weight;
    }
    for (var i = 0u; i < VALUE_BLOCKS; i++) {
      sums[i] = mat4x4f(sums[i][0] * decay, sums[i][1] * decay, sums[i][2] * decay, sums[i][3] * decay);
    }
    workgroupBarrier();

    for (var key = 0u; key < KEYS; key += 4) {
      let own = mat4x4f(weights[key][block], weights[key + 1][block], weights[key + 2][block], weights[key + 3][block]);
      for (var i = 0u; i < VALUE_BLOCKS; i++) {
        var values: mat4x4f;
        for (var j = 0u; j < 4; j++) { values[j] = value_vector(head, start + key + j, end, i * LANES + lane); }
        sums[i] = add_product(sums[i], transpose(values), own);
      }
    }
  }

  exchanged[thread] = total;
  workgroupBarrier();
  total = vec4f();
  for (var each = 0u; each < LANES; each++) { total += exchanged[block * LANES + each]; }
  for (var i = 0u; i < VALUE_BLOCKS; i++) {
    let rows = transpose(sums[i]);
    for (var j = 0u; j < 4; j++) { store(head, row + j, i * LANES + lane, rows[j], top[j], total[j]); }
  }
}

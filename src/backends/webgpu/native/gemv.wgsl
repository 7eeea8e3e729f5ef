// A product of few rows, whose time goes into reading `b`. A strip of four columns has LANES threads, which take turns
// along the depth. `a` is read along the depth.

#include "blocks.wgsl"
#include "product.wgsl"

const STRIPS = TILE_COLUMNS / 4;
const LANES = THREADS / STRIPS;

var<workgroup> lane_sums: array<vec4f, TILE_ROWS * THREADS>;

// Neighbouring threads load neighbouring vectors.
fn thread_of(strip: u32, lane: u32) -> u32 {
  return select(lane * STRIPS + strip, strip * LANES + lane, B_ALONG_DEPTH);
}

fn run(group: u32, thread: u32) {
  let tile = tile_of(group);
  let task = tile.task;
  if (task.rows == 0) { return; }
  let lane = select(thread / STRIPS, thread % LANES, B_ALONG_DEPTH);
  let column = tile.column + 4 * select(thread % STRIPS, thread / LANES, B_ALONG_DEPTH);
  let columns = column + vec4u(0, 1, 2, 3) * u32(B_ALONG_DEPTH);
  var lines: array<Line, 4>;
  for (var i = 0u; i < 4; i++) { lines[i] = b_line(task, columns[i]); }

  var sums: array<vec4f, TILE_ROWS>;
  for (var depth = tile.start + 4 * lane; depth < task.depth; depth += 4 * LANES) {
    var block: mat4x4f;
    for (var i = 0u; i < 4; i++) { block[i] = b_vector(task, lines[i], columns[i], depth + i * u32(!B_ALONG_DEPTH)); }
    for (var row = 0u; row < TILE_ROWS; row++) {
      sums[row] = add_weighted(sums[row], a_vector(task, row, depth), turned(block, B_ALONG_DEPTH));
    }
  }

  if (LANES == 1) {
    for (var row = 0u; row < trips(TILE_ROWS); row++) { store(task, row, column, sums[row]); }
    return;
  }
  for (var row = 0u; row < TILE_ROWS; row++) { lane_sums[row * THREADS + thread] = sums[row]; }
  workgroupBarrier();
  for (var index = thread; index < TILE_ROWS * STRIPS; index += THREADS) {
    let row = index / STRIPS;
    let strip = index % STRIPS;
    var total = vec4f();
    for (var each = 0u; each < LANES; each++) { total += lane_sums[row * THREADS + thread_of(strip, each)]; }
    store(task, row, tile.column + 4 * strip, total);
  }
}

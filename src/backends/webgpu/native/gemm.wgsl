// A tiled product. A workgroup takes its rows of `a` and its columns of `b` through workgroup memory, DEPTH steps at a
// time, and loads the next while it multiplies. A thread has BLOCKS by BLOCKS blocks of 4 by 4 sums.
//
// Vectors stay as they were loaded, since threads may not share one. A block that lies the wrong way is turned in registers.

#include "blocks.wgsl"
#include "product.wgsl"

const DEPTH = 16u;
const DOWN = TILE_ROWS / 4 / BLOCKS;
const ACROSS = TILE_COLUMNS / 4 / BLOCKS;
const A_LOADS = TILE_ROWS * DEPTH / 4 / THREADS;
const B_LOADS = TILE_COLUMNS * DEPTH / 4 / THREADS;

var<workgroup> a_tile: array<vec4f, DEPTH * (TILE_ROWS / 4 + 1)>;
var<workgroup> b_tile: array<vec4f, DEPTH * (TILE_COLUMNS / 4 + 1)>;

// Where a tile of so many lines has a block's vector. Neighbouring threads meet different banks, as they write and read.
fn slot_of(lines: u32, block: u32, step: u32, vector: u32) -> u32 {
  return (vector * (DEPTH / 4) + step) * (lines / 4 + 1) + block;
}

struct Place { line: u32, depth: u32, slot: u32 }

// Where a thread's load starts in a tile. Neighbouring threads load neighbouring vectors.
fn place_of(lines: u32, is_along_depth: bool, thread: u32, load: u32) -> Place {
  let index = load * THREADS + thread;
  if (is_along_depth) {
    let line = index / (DEPTH / 4);
    let step = index % (DEPTH / 4);
    return Place(line, 4 * step, slot_of(lines, line / 4, step, line % 4));
  }
  let block = index % (lines / 4);
  let depth = index / (lines / 4);
  return Place(4 * block, depth, slot_of(lines, block, depth / 4, depth % 4));
}

fn a_block(block: u32, step: u32) -> mat4x4f {
  let at = slot_of(TILE_ROWS, block, step, 0);
  let by = slot_of(TILE_ROWS, 0, 0, 1);
  return turned(mat4x4f(a_tile[at], a_tile[at + by], a_tile[at + 2 * by], a_tile[at + 3 * by]), !A_ALONG_DEPTH);
}

fn b_block(block: u32, step: u32) -> mat4x4f {
  let at = slot_of(TILE_COLUMNS, block, step, 0);
  let by = slot_of(TILE_COLUMNS, 0, 0, 1);
  return turned(mat4x4f(b_tile[at], b_tile[at + by], b_tile[at + 2 * by], b_tile[at + 3 * by]), B_ALONG_DEPTH);
}

struct Loaded { a: array<vec4f, A_LOADS>, b: array<vec4f, B_LOADS> }

fn load(tile: Tile, lines: array<Line, B_LOADS>, thread: u32, start: u32) -> Loaded {
  var loaded: Loaded;
  for (var i = 0u; i < A_LOADS; i++) {
    let place = place_of(TILE_ROWS, A_ALONG_DEPTH, thread, i);
    loaded.a[i] = a_vector(tile.task, place.line, start + place.depth);
  }
  for (var i = 0u; i < B_LOADS; i++) {
    let place = place_of(TILE_COLUMNS, B_ALONG_DEPTH, thread, i);
    loaded.b[i] = b_vector(tile.task, lines[i], tile.column + place.line, start + place.depth);
  }
  return loaded;
}

fn run(group: u32, thread: u32) {
  let tile = tile_of(group);
  if (tile.task.rows == 0) { return; }
  let y = thread / ACROSS;
  let x = thread % ACROSS;
  var lines: array<Line, B_LOADS>;
  for (var i = 0u; i < B_LOADS; i++) {
    lines[i] = b_line(tile.task, tile.column + place_of(TILE_COLUMNS, B_ALONG_DEPTH, thread, i).line);
  }

  var sums: array<array<mat4x4f, BLOCKS>, BLOCKS>;
  var loaded = load(tile, lines, thread, tile.start);
  for (var start = tile.start; start < tile.task.depth; start += DEPTH) {
    for (var i = 0u; i < A_LOADS; i++) { a_tile[place_of(TILE_ROWS, A_ALONG_DEPTH, thread, i).slot] = loaded.a[i]; }
    for (var i = 0u; i < B_LOADS; i++) { b_tile[place_of(TILE_COLUMNS, B_ALONG_DEPTH, thread, i).slot] = loaded.b[i]; }
    workgroupBarrier();
    loaded = load(tile, lines, thread, start + DEPTH);
    for (var step = 0u; step < DEPTH / 4; step++) {
      for (var i = 0u; i < BLOCKS; i++) {
        let rows = a_block(y + i * DOWN, step);
        for (var j = 0u; j < BLOCKS; j++) {
          sums[i][j] = add_product(sums[i][j], rows, b_block(x + j * ACROSS, step));
        }
      }
    }
    workgroupBarrier();
  }

  for (var i = 0u; i < BLOCKS; i++) {
    for (var j = 0u; j < BLOCKS; j++) {
      let row = 4 * (y + i * DOWN);
      let column = tile.column + 4 * (x + j * ACROSS);
      store(tile.task, row, column, sums[i][j][0]);
      store(tile.task, row + 1, column, sums[i][j][1]);
      store(tile.task, row + 2, column, sums[i][j][2]);
      store(tile.task, row + 3, column, sums[i][j][3]);
    }
  }
}

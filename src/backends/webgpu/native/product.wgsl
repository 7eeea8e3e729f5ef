// What every matrix product shares. A shader joins an algorithm (gemm.wgsl or gemv.wgsl) with a problem (matmul.wgsl,
// grouped.wgsl or convolution.wgsl), which says where the matrices are:
//
//   task_of(index) -> Task                            the rows of one tile, counted over all matrices
//   b_line(task, column) -> Line                      what is known of a place in `b` before the loop over the depth
//   b_vector(task, line, column, depth) -> vec4f      four elements from there
//
// A factor is read four elements at a time: along the depth, or else along its lines, which are the rows of `a` and
// the columns of `b`. Past the end of the depth it reads as zeros.

#include "result.wgsl"

struct Task {
  // The element of each buffer at which the first row starts.
  a: u32,
  b: u32,
  out: u32,
  // An idle workgroup has none.
  rows: u32,
  depth: u32,
}

struct Tile {
  task: Task,
  column: u32,
  // With `task.depth`, this workgroup's part of the depth.
  start: u32,
}

// Where the depth is split, each part's sums go to a result of their own, and sum-parts.wgsl adds those up.
fn tile_of(group: u32) -> Tile {
  let across = (args.n + TILE_COLUMNS - 1) / TILE_COLUMNS;
  let part = group / across % args.parts;
  var task = task_of(group / across / args.parts);
  task.out += part * args.part_stride;
  task.depth = min(task.depth, (part + 1) * args.part_depth);
  return Tile(task, group % across * TILE_COLUMNS, part * args.part_depth);
}

// The rows of a task, from `row` on.
fn rows_from(whole: Task, row: u32) -> Task {
  let rows = min(whole.rows - min(whole.rows, row), TILE_ROWS);
  return Task(whole.a + row * args.a_strides.y, whole.b, whole.out + row * args.n, rows, whole.depth);
}

fn tiles_down(rows: u32) -> u32 { return (rows + TILE_ROWS - 1) / TILE_ROWS; }

// A factor's strides are those of its matrices, of its lines and of its depth.
fn a_vector(task: Task, row: u32, depth: u32) -> vec4f {
  if (row >= task.rows || depth >= task.depth) { return vec4f(); }
  let at = task.a + row * args.a_strides.y + depth * args.a_strides.z;
  if (A_ALONG_DEPTH) { return a_four(at, args.a_strides.z, task.depth - depth); }
  return a_four(at, args.a_strides.y, task.rows - row);
}

// Four vectors as a block whose vectors lie the other way, if `turns`.
fn turned(block: mat4x4f, turns: bool) -> mat4x4f {
  if (turns) { return transpose(block); }
  return block;
}

fn store(task: Task, row: u32, column: u32, sums: vec4f) {
  if (row < task.rows && column < args.n) { finish(task.out + row * args.n + column, args.n - column, sums); }
}

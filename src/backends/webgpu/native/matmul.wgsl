// A batch of products, as a problem of product.wgsl. With a `count`, that has the true number of rows, and `m` is its bound.

#include "strided.wgsl"

fn task_of(index: u32) -> Task {
  let matrix = index / tiles_down(args.m);
  let whole = Task(
    args.a_offset + matrix * args.a_strides.x,
    args.b_offset + matrix * args.b_strides.x,
    matrix * args.m * args.n,
    select(args.m, count_word(2 * args.count_offset), HAS_COUNT),
    args.k,
  );
  return rows_from(whole, index % tiles_down(args.m) * TILE_ROWS);
}

// Grouped products, as a problem of product.wgsl. Only the device knows the groups' sizes, so a launch has as many
// workgroups as any sizes would need. In an outer product, a group's rows are the depth.

#include "strided.wgsl"

fn offset_of(group: u32) -> u32 { return offsets_word(2 * (args.first_group + group)); }

// Where each group has a stack to itself, the stride between matrices is 0.
fn task_of(index: u32) -> Task {
  if (IS_OUTER) {
    let group = index / tiles_down(args.m);
    let first = offset_of(group);
    stack = group;
    let whole = Task(
      args.a_offset + first * args.a_strides.z,
      args.b_offset + first * args.b_strides.z,
      group * args.out_stride,
      args.m,
      offset_of(group + 1) - first,
    );
    return rows_from(whole, index % tiles_down(args.m) * TILE_ROWS);
  }
  var left = index;
  for (var group = 0u; group < args.groups; group++) {
    let first = offset_of(group);
    let rows = offset_of(group + 1) - first;
    if (left < tiles_down(rows)) {
      stack = group;
      let a = args.a_offset + first * args.a_strides.y;
      return rows_from(Task(a, args.b_offset + group * args.b_strides.x, first * args.n, rows, args.k), left * TILE_ROWS);
    }
    left -= tiles_down(rows);
  }
  return Task();
}

// Adds up the parts of a product whose depth was split, in order. A thread has four elements of a row.

#include "result.wgsl"

fn run(group: u32, thread: u32) {
  let vector = group * THREADS + thread;
  let across = (args.n + 3) / 4;
  let column = vector % across * 4;
  let at = vector / across * args.n + column;
  if (at >= args.part_stride) { return; }
  var total = vec4f();
  for (var part = 0u; part < args.parts; part++) {
    total += sums_four(part * args.part_stride + at, 1, args.n - column);
  }
  finish(at, args.n - column, total);
}

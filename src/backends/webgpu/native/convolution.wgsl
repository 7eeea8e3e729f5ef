// A convolution in three dimensions, as a problem of product.wgsl. For each image and group, `a` is the weights, and `b`
// has a column for each place of the result, with the taps of all channels as its depth. It is gathered from the image.

// Where the windows of four places start. A position in the margin before the image wraps around, so it is too large.
struct Line { z: vec4u, y: vec4u, x: vec4u }

fn task_of(index: u32) -> Task {
  let matrix = index / tiles_down(args.m);
  let group = matrix % args.groups;
  let whole = Task(
    args.a_offset + group * args.a_strides.x,
    args.b_offset + matrix / args.groups * args.b_strides.x + group * args.group_stride,
    matrix * args.m * args.n,
    args.m,
    args.k,
  );
  return rows_from(whole, index % tiles_down(args.m) * TILE_ROWS);
}

// The arguments for the three dimensions start with the innermost.
fn b_line(task: Task, column: u32) -> Line {
  let places = column + vec4u(0, 1, 2, 3);
  let rows = places / args.extents.x;
  return Line(
    rows / args.extents.y * args.strides.z - args.margins.z,
    rows % args.extents.y * args.strides.y - args.margins.y,
    places % args.extents.x * args.strides.x - args.margins.x,
  );
}

fn b_vector(task: Task, line: Line, column: u32, depth: u32) -> vec4f {
  if (column >= args.n || depth >= task.depth) { return vec4f(); }
  let x = line.x + depth % TAPS_X * args.dilations.x;
  let y = line.y + depth / TAPS_X % TAPS_Y * args.dilations.y;
  var at = task.b + depth / (TAPS_X * TAPS_Y * TAPS_Z) * args.b_strides.z + x * args.steps.x + y * args.steps.y;
  var is_inside = (x < vec4(args.sizes.x)) & (y < vec4(args.sizes.y));
  if (IS_VOLUME) {
    let z = line.z + depth / (TAPS_X * TAPS_Y) % TAPS_Z * args.dilations.z;
    at += z * args.steps.z;
    is_inside &= z < vec4(args.sizes.z);
  }
  at = select(vec4(task.b), at, is_inside);
  return select(vec4f(), vec4(b_at(at.x), b_at(at.y), b_at(at.z), b_at(at.w)), is_inside);
}

// The factor `b` of product.wgsl, as a matrix in memory.

alias Line = u32;

fn b_line(task: Task, column: u32) -> Line { return task.b + column * args.b_strides.y; }

fn b_vector(task: Task, line: Line, column: u32, depth: u32) -> vec4f {
  if (column >= args.n || depth >= task.depth) { return vec4f(); }
  let at = line + depth * args.b_strides.z;
  if (B_ALONG_DEPTH) { return b_four(at, args.b_strides.z, task.depth - depth); }
  return b_four(at, args.b_strides.y, args.n - column);
}

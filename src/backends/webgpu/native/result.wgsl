// Writes a product's sums, with up to two addends. Element `i` of the result adds an addend's element
// `offset + i / repeat % length`, whose three numbers come in this order. No row of the result wraps around it.

fn place_in(addend: vec4u, at: u32) -> u32 { return addend.x + at / addend.y % addend.z; }

// Of four elements in a row, writes the first `count`.
fn finish(at: u32, count: u32, sums: vec4f) {
  var values = sums;
  if (HAS_FIRST) { values += first_four(place_in(args.first, at), u32(args.first.y == 1), count); }
  if (HAS_SECOND) { values += second_four(place_in(args.second, at), u32(args.second.y == 1), count); }
  set_out_four(at, count, values);
}

// Products of 4 by 4 blocks in registers, as chains of fused multiplications and additions.

// `sums`, plus the vectors of `block` times the elements of `weights`.
fn add_weighted(sums: vec4f, weights: vec4f, block: mat4x4f) -> vec4f {
  let half = fma(vec4(weights.y), block[1], fma(vec4(weights.x), block[0], sums));
  return fma(vec4(weights.w), block[3], fma(vec4(weights.z), block[2], half));
}

// `sums + a @ b`, where the vectors of all three are rows.
fn add_product(sums: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
  return mat4x4f(
    add_weighted(sums[0], a[0], b),
    add_weighted(sums[1], a[1], b),
    add_weighted(sums[2], a[2], b),
    add_weighted(sums[3], a[3], b),
  );
}

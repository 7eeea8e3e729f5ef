// A copy that a failed check stops.

struct Arguments {
  words: u32,
}

@group(0) @binding(0) var<uniform> arguments: Arguments;
@group(0) @binding(1) var<uniform> has_failed: u32;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(3) var<storage, read_write> destination: array<u32>;

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
  if (has_failed != 0u) {
    return;
  }
  for (var i = thread.x; i < arguments.words; i += THREADS * groups.x) {
    destination[i] = source[i];
  }
}

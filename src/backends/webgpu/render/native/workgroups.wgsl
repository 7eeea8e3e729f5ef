// What the threads of a launch tell each other, and the host.

// The first failure stays.
struct Failure {
  is_set: atomic<u32>,
  site: int64,
  witness: int64,
}

// The same record, to a kernel that only asks whether it may go ahead.
struct Gate {
  is_set: u32,
}

fn fail(site: u32, witness: int64) {
  if (atomicExchange(&failure.is_set, 1u) == 0u) {
    failure.site = add_int64(arguments.first_site, uint32_to_int64(site));
    failure.witness = witness;
  }
}

var<workgroup> votes: atomic<u32>;

var<workgroup> verdict: u32;

// Whether `condition` holds in any thread. WGSL knows the answer to be uniform, and so allows barriers behind it.
fn workgroup_any(condition: bool, thread: u32) -> bool {
  if (condition) { atomicStore(&votes, 1u); }
  workgroupBarrier();
  if (thread == 0u) { verdict = atomicExchange(&votes, 0u); }
  return workgroupUniformLoad(&verdict) == 1u;
}

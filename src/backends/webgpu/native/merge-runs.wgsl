// Merges sorted runs in pairs. A thread has one item, and searches the other run for how many go before it.

#include "sort-items.wgsl"

fn run(group: u32, thread: u32) {
  let row = (group * THREADS + thread) / args.length;
  let position = (group * THREADS + thread) % args.length;
  if (row >= args.rows) { return; }
  let item = item_at(row, position);
  let own = position / args.run;
  let first = min((own ^ 1) * args.run, args.length);
  var low = first;
  var high = min(first + args.run, args.length);
  while (low < high) {
    let middle = low + (high - low) / 2;
    if (goes_before(item_at(row, middle), item)) { low = middle + 1; } else { high = middle; }
  }
  put(row, position - own % 2 * args.run + low - first, item);
}

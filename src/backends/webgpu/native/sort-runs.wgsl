// Cuts rows into runs, sorts each by a bitonic network, and keeps its first `k` items. The length of a run is a power of
// two, and a workgroup has ITEMS items: one run, or several.

#include "sort-items.wgsl"

var<workgroup> items: array<Item, ITEMS>;

struct Place { row: u32, run: u32, index: u32, exists: bool }

fn place_of(group: u32, slot: u32) -> Place {
  let runs = (args.length + args.run - 1) / args.run;
  let run = group * (ITEMS / args.run) + slot / args.run;
  let index = slot % args.run;
  return Place(run / runs, run % runs, index, run / runs < args.rows && run % runs * args.run + index < args.length);
}

fn run(group: u32, thread: u32) {
  for (var slot = thread; slot < trips(ITEMS); slot += THREADS) {
    let place = place_of(group, slot);
    var item: Item;
    for (var i = 0u; i <= KEY_WORDS; i++) { item[i] = ~0u; }
    if (place.exists) { item = item_at(place.row, place.run * args.run + place.index); }
    items[slot] = item;
  }
  workgroupBarrier();
  for (var half = 1u; half < args.run; half *= 2) {
    for (var gap = half; gap > 0; gap /= 2) {
      for (var pair = thread; pair < trips(ITEMS / 2); pair += THREADS) {
        let low = 2 * pair - (pair & (gap - 1));
        // The first step of a merge pairs each item with its mirror image, so that all halves can ascend.
        let high = low ^ select(gap, 2 * gap - 1, gap == half);
        let first = items[low];
        let second = items[high];
        if (goes_before(second, first)) {
          items[low] = second;
          items[high] = first;
        }
      }
      workgroupBarrier();
    }
  }
  for (var slot = thread; slot < trips(ITEMS); slot += THREADS) {
    let place = place_of(group, slot);
    if (place.exists && place.index < args.k) { put(place.row, place.run * args.k + place.index, items[slot]); }
  }
}

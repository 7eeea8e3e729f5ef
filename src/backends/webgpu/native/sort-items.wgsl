// What is sorted: an element's key, as unsigned words with the same order, and then its position in the row. No two items
// are equal, so any sort of them is stable. All NaNs get the greatest key, and both zeros get one key.

const KEY_WORDS = (KEY_BITS + 31) / 32;

alias Item = array<u32, KEY_WORDS + 1>;

fn goes_before(a: Item, b: Item) -> bool {
  var is_less = a[KEY_WORDS] < b[KEY_WORDS];
  for (var i = 0u; i < KEY_WORDS; i++) { is_less = (a[i] < b[i]) | ((a[i] == b[i]) & is_less); }
  return is_less;
}

// The key of an element whose bits are the first of `high`, and then `low`.
fn key_of(low: u32, high: u32) -> vec2u {
  const SIGN = 0x80000000u;
  if (INFINITY == 0) { return vec2(low, high ^ select(0, SIGN, IS_SIGNED)); }
  let magnitude = high & ~SIGN;
  if (magnitude > INFINITY || (magnitude == INFINITY && low != 0)) { return vec2(~0u); }
  if ((magnitude | low) == 0) { return vec2(0, SIGN); }
  return select(vec2(low, high | SIGN), ~vec2(low, high), high >= SIGN);
}

// The first pass reads the elements, and the others the items of the one before.
fn item_at(row: u32, position: u32) -> Item {
  let at = row * args.length + position;
  var item: Item;
  if (!IS_FIRST) {
    for (var i = 0u; i <= KEY_WORDS; i++) { item[i] = source_word(at * (KEY_WORDS + 1) + i); }
    return item;
  }
  const BITS = min(KEY_BITS, 32);
  let last = (at + 1) * KEY_WORDS - 1;
  let high = (source_word(last / (32 / BITS)) >> (last % (32 / BITS) * BITS)) << (32 - BITS);
  var low = 0u;
  if (KEY_WORDS == 2) { low = source_word(last - 1); }
  let key = key_of(low, high) ^ vec2(args.flip);
  item[0] = key.x;
  item[KEY_WORDS - 1] = key.y;
  item[KEY_WORDS] = position;
  return item;
}

// The last pass writes the positions, as int64.
fn put(row: u32, position: u32, item: Item) {
  if (position >= args.kept) { return; }
  let at = row * args.kept + position;
  if (IS_LAST) {
    set_out_word(2 * at, item[KEY_WORDS]);
    set_out_word(2 * at + 1, 0);
  } else {
    for (var i = 0u; i <= KEY_WORDS; i++) { set_out_word(at * (KEY_WORDS + 1) + i, item[i]); }
  }
}

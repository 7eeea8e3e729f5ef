// Files made byte by byte, for what no library would write.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { deflateRawSync } from "node:zlib";

export const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
export const fixtureBytes = (name) => readFileSync(fixture(name));

export const latin1 = (text) => Buffer.from(text, "latin1");

/** A little-endian integer, as text of one character a byte. */
export const le = (width, value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer, 0, width).toString("latin1");

/** A zip64 archive, with no checksums. An entry with a `size` is deflated, and claims to have that size. */
export function zip(entries) {
  let [body, directory] = ["", ""];
  for (const { name, data, size } of entries) {
    const stored = size === undefined ? data : deflateRawSync(latin1(data)).toString("latin1");
    const fields = `${le(4, 45)}${le(2, size === undefined ? 0 : 8)}${le(8, 0)}${"\xff".repeat(8)}${le(2, name.length)}`;
    const extra = le(2, 1) + le(2, 24) + le(8, size ?? data.length) + le(8, stored.length) + le(8, body.length);
    directory += `PK\x01\x02${le(2, 45)}${fields}${le(2, extra.length)}${"\0".repeat(10)}\xff\xff\xff\xff${name}${extra}`;
    body += `PK\x03\x04${fields}${le(2, 0)}${name}${stored}`;
  }
  const place = le(8, entries.length).repeat(2) + le(8, directory.length) + le(8, body.length);
  const end64 = `PK\x06\x06${le(8, 44)}${le(2, 45).repeat(2)}${le(8, 0)}${place}`;
  const locator = `PK\x06\x07${le(4, 0)}${le(8, body.length + directory.length)}${le(4, 1)}`;
  return latin1(`${body}${directory}${end64}${locator}PK\x05\x06${le(4, 0)}${"\xff".repeat(12)}${le(2, 0)}`);
}

// Pieces of pickles.
export const text = (value) => `X${le(4, value.length)}${value}`;
export const int = (value) => `\x8a\x08${le(8, value)}`;
export const tuple = (...items) => `(${items.join("")}t`;
export const named = (name) => `c${name.replace(/\.(?=[^.]*$)/, "\n")}\n`;
export const call = (name, ...args) => `${named(name)}${tuple(...args)}R`;

/** The two elements of `archive`'s storage, unless the arguments claim otherwise. */
export const storage = (length = 2, kind = "Short", ...rest) =>
  `${tuple(text("storage"), named(`torch.${kind}Storage`), text("0"), text("cpu"), int(length), ...rest)}Q`;

export function tensor(shape, strides, offset = 0, base = storage()) {
  const [sizes, steps] = [shape, strides].map((numbers) => tuple(...numbers.map(int)));
  return call("torch._utils._rebuild_tensor_v2", base, int(offset), sizes, steps, "\x89", "N");
}

/** A file as PyTorch's `save` lays it out, around the instructions of a pickle. */
export const archive = (instructions, ...entries) =>
  zip([
    { name: "a/data.pkl", data: `\x80\x02${instructions}.` },
    { name: "a/data/0", data: "\x01\x00\x02\x00" },
    ...entries,
  ]);

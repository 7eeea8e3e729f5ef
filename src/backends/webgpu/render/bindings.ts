// Gives a kernel's buffers their storage bindings, and says what those are arrays of.

import { memoized, range } from "../../../base/arrays.js";
import type { Block } from "../../../codegen/low/ir.js";
import { walk } from "../../../codegen/low/visit.js";
import type { Kernel, Name } from "../../../kernel/kernel.js";
import type { Layout } from "./printer.js";

/** One with several buffers is a *pack*: a temporary that the driver copies them to, and if it is written, back from. */
export interface Binding {
  /** Positions among the kernel's buffers. */
  readonly buffers: readonly number[];
  readonly written: boolean;
}

/** At most `most` bindings, which is 2 or more. The buffers of the fewest `bytes` are packed first. */
export function bindingsOf({ buffers }: Kernel, most: number, bytes: readonly number[] = []): Binding[] {
  const own = range(buffers.length).sort((a, b) => (bytes[b] ?? 0) - (bytes[a] ?? 0));
  const packs = [false, true].map((written) => ({ buffers: [] as number[], written }));
  const filled = () => packs.filter((pack) => pack.buffers.length > 0);
  while (own.length + filled().length > most) {
    const position = own.pop() as number;
    packs[Number(buffers[position].written)].buffers.push(position);
  }
  return [
    ...own.sort((a, b) => a - b).map((position) => ({ buffers: [position], written: buffers[position].written })),
    ...filled(),
  ];
}

/** The lanes of the widest load of a buffer, and of its narrowest store. */
interface Uses {
  loaded: number;
  stored?: number;
  isAtomic: boolean;
}

/**
 * An array is of the widest vectors that are loaded from it, unless narrower ones are stored: WGSL lets a store of one
 * component write the whole vector.
 */
export function layoutsIn(body: Block): Map<Name, Layout> {
  const uses = new Map<Name, Uses>();
  for (const node of walk(body)) {
    if (!("index" in node) || node.buffer.space !== "global") continue;
    const use = memoized(uses, node.buffer.name, (): Uses => ({ loaded: 1, isAtomic: false }));
    if (node.kind === "load") use.loaded = Math.max(use.loaded, node.type.lanes);
    else if (node.kind === "store" && !node.combiner)
      use.stored = Math.min(use.stored ?? Infinity, node.value.type.lanes);
    else use.isAtomic = true;
  }
  return new Map(
    [...uses].map(([name, { loaded, stored, isAtomic }]) => [
      name,
      { lanes: isAtomic ? 1 : (stored ?? loaded), isAtomic },
    ]),
  );
}

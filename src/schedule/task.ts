// A unit of work: a kernel, a call of a routine or control flow.

import type { Count, Node } from "../ir/node.js";
import type { Nest } from "../kernel/nest.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import type { Materialization } from "./fusion.js";

export interface Task {
  readonly node: Node;
  /** The nodes whose buffers it fills. */
  readonly targets: readonly Node[];
  readonly nest?: Nest;
  /** The nodes whose buffers it reads, `base` among them. */
  readonly reads: readonly Node[];
  /** For a partial write, such as a scatter: the value that it starts from. */
  readonly base?: Node;
  readonly counts: readonly Count[];
  /** Whether its neighbours do the same work on other tensors. */
  readonly isRepeated?: boolean;
  /** For an epilogue: the result of the call before it. */
  readonly finishes?: Node;
  /** Whether it computes an operand for the call after it alone. */
  readonly isPrologue?: boolean;
}

/** The value that a partial write starts from, if any of it stays. */
export function baseOf(node: Node): Node | undefined {
  const base = node.primitive.overwrites ? P.withoutReshapes(node.operands[0]) : undefined;
  return base?.primitive === P.BLANK ? undefined : base;
}

export const needsOf = (task: Task): Node[] => [...task.reads, ...task.counts.map((count) => count.node)];

export const isGiven = (node: Node): boolean => node.primitive === P.INPUT || node.primitive === P.CONSTANT;

/** Whether `nest` reads `source` nowhere but at the very element that it writes of `target`. */
export function readsOnlyWhatItWrites(nest: Nest, source: Node, target: Node): boolean {
  const written = nest.collides ? undefined : nest.stores.find((store) => store.target === target)?.index;
  return nest.expressions.every(({ form }) => {
    if ((form.kind !== "load" && form.kind !== "search") || form.source !== source) return true;
    return form.kind === "load" && written !== undefined && S.same(form.index, written);
  });
}

/** How many axes are rows in the kernel of `targets`, if a fused reduction has fixed that. */
export const rowCountOf = (targets: readonly Node[], materialized: Map<Node, Materialization>): number | undefined =>
  targets.map((target) => materialized.get(target)?.rowCount).find((count) => count !== undefined);

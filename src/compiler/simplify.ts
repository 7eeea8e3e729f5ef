// The first pass, after which only what runs is left: autodiff markers go, and so do composites that no backend claims.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import type { Backend } from "../device/backend.js";
import type { Routine } from "../device/routine.js";
import type { CallLayout, Node } from "../ir/node.js";
import { estimate } from "../ir/node.js";
import { Rewrite, type Rule } from "../ir/rewrite.js";
import { backendOf } from "../runtime/devices.js";
import { runsByGroups } from "../runtime/groups.js";
import { product } from "../sizes/index.js";
import { withoutMarkers } from "../transforms/custom-gradient.js";

export type Backends = (device: Device) => Pick<Backend, "routine" | "partOf">;

/** The routine that claims `node`, if any. */
function routineOf(node: Node, backends: Backends): Routine | undefined {
  const { primitive, device, operands, elements: results = [node], attributes } = node;
  return primitive.call && backends(device).routine(primitive.name, { operands, results, attributes });
}

/** Tells each routine how much data the calls of its kind have among `nodes`. */
export function announceCalls(nodes: readonly Node[]): void {
  const totals = new Map<string, { first: Node; elements: number }>();
  for (const node of nodes) {
    if (!node.primitive.call) continue;
    const key = `${node.primitive.name} ${node.device} ${node.operands[0].dtype}`;
    const total = memoized(totals, key, () => ({ first: node, elements: 0 }));
    for (const { shape } of node.operands) total.elements += estimate(product(shape));
  }
  for (const { first, elements } of totals.values()) routineOf(first, backendOf)?.expect?.(elements);
}

export const layoutOf = (call: Node): CallLayout | undefined => routineOf(call, backendOf)?.layout;
const isClaimed = (node: Node, backends: Backends): boolean =>
  node.primitive.call !== undefined &&
  (runsByGroups(backends(node.device), node.primitive.name) || routineOf(node, backends) !== undefined);

/** The rule `then` is applied to each node that stays. A second sweep changes nothing. */
export function simplifier(then?: Rule, backends: Backends = backendOf): Rewrite {
  const rewrite: Rewrite = new Rewrite((node, original) =>
    node.primitive.decompose && !isClaimed(node, backends)
      ? rewrite.decomposed(node)
      : (withoutMarkers(node) ?? then?.(node, original)),
  );
  return rewrite;
}

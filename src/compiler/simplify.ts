// The first pass, after which only what runs is left: autodiff markers go, and so do composites that no backend claims.

import type { Device } from "../base/device.js";
import type { Backend } from "../device/backend.js";
import type { Node } from "../ir/node.js";
import { Rewrite, type Rule } from "../ir/rewrite.js";
import { backendOf } from "../runtime/devices.js";
import { withoutMarkers } from "../transforms/custom-gradient.js";

export type Backends = (device: Device) => Pick<Backend, "routine">;

function isClaimed(node: Node, backends: Backends): boolean {
  const { primitive, device, operands, elements: results = [node], attributes } = node;
  return Boolean(primitive.call && backends(device).routine(primitive.name, { operands, results, attributes }));
}

/** The rule `then` is applied to each node that stays. A second sweep changes nothing. */
export function simplifier(then?: Rule, backends: Backends = backendOf): Rewrite {
  const rewrite: Rewrite = new Rewrite((node, original) =>
    node.primitive.decompose && !isClaimed(node, backends)
      ? rewrite.decomposed(node)
      : (withoutMarkers(node) ?? then?.(node, original)),
  );
  return rewrite;
}

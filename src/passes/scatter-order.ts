// Rows that are added to a table larger than the cache each fetch their place from memory and write it back. If many
// meet in each place, it pays to take them region by region of the table, which one pass of a stable sort arranges.

import type { Device } from "../base/device.js";
import { bytesPerElement } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { estimate, is, type Node } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import type { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";

/** Sorting an index costs about as much as scattering a shorter row. */
const LEAST_ROW_BYTES = 128;
const LEAST_ROWS_PER_PLACE = 4;
/** The rows that are read pass through the cache too. */
const REGIONS_IN_CACHE = 16;
/** A region's number is a byte, and so takes one pass. */
const MOST_REGIONS = 256;

/** How many low bits of an index are the same region, if `node` is a scatter that gains by going in order. */
function regionBitsOf(node: Node, cacheBytesOn: (device: Device) => number | undefined): number | undefined {
  if (!is(node, P.SCATTER) || !node.attributes.combiner || `${node.attributes.dims}` !== "0") return undefined;
  const cacheBytes = cacheBytesOn(node.device);
  const rows = S.product(node.operands[2].shape);
  if (cacheBytes === undefined || P.dependsOnValues(rows)) return undefined;
  const places = estimate(node.shape[0]);
  const rowBytes = estimate(S.product(node.shape.slice(1))) * bytesPerElement(node.dtype);
  if (rowBytes < LEAST_ROW_BYTES || places * rowBytes < 2 * cacheBytes) return undefined;
  if (estimate(rows) < LEAST_ROWS_PER_PLACE * places) return undefined;
  return Math.ceil(Math.log2(Math.max(cacheBytes / REGIONS_IN_CACHE / rowBytes, places / MOST_REGIONS, 1)));
}

function inOrderOfRegions(scatter: Node, bits: number): Node {
  const [base, values, index] = scatter.operands;
  const count = S.product(index.shape);
  const places = P.reshape(index, [count]);
  const order = P.argsort(P.cast(P.pointwise("shiftRight", places, bits), "uint8"), false);
  const rows = P.reshape(values, [count, ...base.shape.slice(1)]);
  const inOrder = (x: Node) => P.gather(x, [0], [order]);
  return build(P.SCATTER, [base, inOrder(rows), inOrder(places)], scatter.attributes);
}

/** `cacheBytesOn` is `Backend.scatterCacheBytes`. */
export function orderScatters(
  trace: Trace,
  title: string,
  cacheBytesOn: (device: Device) => number | undefined,
): Trace {
  if (trace.nodes.every((node) => regionBitsOf(node, cacheBytesOn) === undefined)) return trace;
  return new Rewrite((node) => {
    const bits = regionBitsOf(node, cacheBytesOn);
    return bits === undefined ? undefined : inOrderOfRegions(node, bits);
  }).trace(trace, title);
}

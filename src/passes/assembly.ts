// A tensor that is put together from parts which don't overlap, as the gradient of `chunk` or a long `cat` is. Each part
// is then written rather than added, in its own precision, and a fill that the parts cover is left out.

import { is, type Node } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";

/** A fill with parts written over it. */
interface Assembly {
  readonly isOfZeros: boolean;
  /** Around all the parts. */
  readonly hull: M.Box;
  readonly elements: Size;
}

export class Assemblies {
  readonly #known = new Map<Node, Assembly>();
  /** Those with several readers. An assembly ends there, or its parts so far would be written twice. */
  readonly #shared = new Set<Node>();

  constructor({ nodes, parts }: Trace) {
    const read = new Set([...parts.outputs, ...parts.writes]);
    for (const { operands } of nodes)
      for (const operand of operands)
        if (operand.primitive.overwrites) (read.has(operand) ? this.#shared : read).add(operand);
  }

  /** A rule, for the nodes of the trace in order. */
  rewrite(node: Node, original: Node): Node | undefined {
    const isLast = this.#shared.has(original);
    if (is(node, P.UPDATE)) return this.#written(node, isLast);
    if (!is(node, P.ACCUMULATE)) return undefined;
    const [base, values] = node.operands;
    const [narrowBase, narrowValues] = node.operands.map((x) => (P.isWidening(x) ? x.operands[0] : x));
    const before = this.#known.get(narrowBase);
    if (!before?.isOfZeros || !this.#extended(before, node.attributes)) return undefined;
    const [whole, part] = narrowBase.dtype === narrowValues.dtype ? [narrowBase, narrowValues] : [base, values];
    const written = P.update(whole, node.attributes, part);
    return P.cast((is(written, P.UPDATE) && this.#written(written, isLast)) || written, node.dtype);
  }

  #extended(before: Assembly, part: M.IndexMap): Assembly | undefined {
    const box = M.boxOf(part);
    if (!box || !M.areApart(before.hull, box)) return undefined;
    return { ...before, hull: M.hullOf(before.hull, box), elements: S.add(before.elements, S.product(part.shape)) };
  }

  #written(update: Node<M.IndexMap>, isLast: boolean): Node | undefined {
    const [{ attributes: part, operands }, fill] = [update, P.literalOf(update.operands[0])];
    const [before, hull] = [this.#known.get(operands[0]), fill === undefined ? undefined : M.boxOf(part)];
    const assembly = before
      ? this.#extended(before, part)
      : hull && { isOfZeros: Object.is(fill, 0), hull, elements: S.product(part.shape) };
    if (!assembly) return undefined;
    if (!isLast) this.#known.set(update, assembly);
    if (!S.same(assembly.elements, S.product(update.shape))) return undefined;
    const parts: Node<M.IndexMap>[] = [];
    for (let node: Node = update; is(node, P.UPDATE); node = node.operands[0]) parts.push(node);
    return parts.reduceRight((whole, each) => P.update(whole, each.attributes, each.operands[1]), P.blank(update));
  }
}

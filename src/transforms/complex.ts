// No backend knows complex numbers. Each becomes its two parts, and work that moves or adds them is done on each part.
// In memory the parts alternate, so at the boundary of a program or a body they are a last dimension of size 2.

import { isComplex } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { asPairs, is, type Node } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import { hasBodies } from "./control-flow.js";

const hasComplex = ({ nodes }: Trace): boolean =>
  nodes.some((node) => isComplex(node.dtype) || (hasBodies(node) && node.attributes.bodies.some(hasComplex)));

class Splitting {
  readonly #rewrite = new Rewrite((node, original) => this.#lower(node, original));
  /** What each complex value that came from memory was there. */
  readonly #sources = new Map<Node, Node>();

  #fromMemory(pairs: Node): Node {
    const z = P.fromPairs(pairs);
    this.#sources.set(z, pairs);
    return z;
  }

  readonly #toMemory = (value: Node): Node =>
    isComplex(value.dtype) ? (this.#sources.get(value) ?? P.toPairs(value)) : value;

  /** `z` as a `complex` of its parts. */
  #split(z: Node): Node {
    if (!isComplex(z.dtype) || is(z, P.COMPLEX)) return z;
    if (is(z, P.BLANK)) return this.#fromMemory(P.blank(asPairs(z)));
    if (z.primitive.transparent) return this.#split(z.operands[0]);
    const { combiner = "add" } = (z.attributes ?? {}) as { combiner?: string };
    if (combiner !== "add") P.refuseComplex();
    const operands = z.operands.map((operand) => this.#split(operand));
    const part = (position: number) =>
      build(
        z.primitive,
        operands.map((operand) => (isComplex(operand.dtype) ? operand.operands[position] : operand)),
        z.attributes,
      );
    return P.complex(part(0), part(1));
  }

  #lower(node: Node, original: Node): Node | undefined {
    const { primitive, operands } = node;
    if (is(node, P.INPUT)) return isComplex(node.dtype) ? this.#fromMemory(P.input(asPairs(node))) : undefined;
    if (hasBodies(node)) {
      const bodies = node.attributes.bodies.map((body) => splitComplex(body, body.title));
      return build(primitive, operands.map(this.#toMemory), { ...node.attributes, bodies });
    }
    // A result of those bodies.
    if (isComplex(original.dtype) && !isComplex(node.dtype)) return this.#fromMemory(node);
    if (primitive === P.WRITE) return build(primitive, operands.map(this.#toMemory), undefined);
    if (primitive.decompose && [node, ...operands].some(({ dtype }) => isComplex(dtype)))
      return this.#rewrite.decomposed(node);
    return this.#split(node);
  }

  run(trace: Trace, title: string): Trace {
    const { parts } = this.#rewrite.trace(trace, title);
    const [inputs, outputs] = [parts.inputs, parts.outputs].map((values) => values.map(this.#toMemory));
    const writes = parts.writes.map((value) => value && this.#toMemory(value));
    return new Trace(title, { ...parts, inputs, outputs, writes });
  }
}

export const splitComplex = (trace: Trace, title: string): Trace =>
  hasComplex(trace) ? new Splitting().run(trace, title) : trace;

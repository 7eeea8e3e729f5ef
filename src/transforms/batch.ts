// `vmap` on a graph: what depends on an example is rebuilt, by its primitive's rule, for all examples at once.

import { range } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { UsageError } from "../base/errors.js";
import { mapSizes } from "../ir/attributes.js";
import { build, withOrigin } from "../ir/graph.js";
import { Count, is, type Node, reachable } from "../ir/node.js";
import * as P from "../primitives/index.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";

/** Whether a random draw inside `vmap` is refused, shared by all examples, or made for each. */
export type Randomness = "error" | "same" | "different";

export class Batching {
  /** For each node that differs between examples, all of its values, along a new first dimension. */
  readonly #mapped: Map<Node, Node>;
  /** The checks of bodies that have been opened. */
  readonly checks: Node[] = [];

  constructor(
    examples: Iterable<[example: Node, all: Node]>,
    readonly size: Size,
    readonly randomness: Randomness = "same",
  ) {
    this.#mapped = new Map(examples);
  }

  /** Maps what `roots` need. No example is older than `since`. */
  run(roots: readonly Node[], since: number): this {
    for (const node of reachable(roots, since, this.#mapped)) {
      const mapped = this.#mapped.get(node) ?? withOrigin(node.origin, () => this.#map(node, since));
      if (mapped) this.#mapped.set(node, mapped);
    }
    return this;
  }

  mapped(node: Node): Node | undefined {
    return this.#mapped.get(node);
  }

  /** What stands for `checks` among all examples. */
  checksFor(checks: readonly Node[]): Node[] {
    return [...checks.flatMap((check) => P.sourcesOfTuple(this.mapped(check) ?? check, check.id)), ...this.checks];
  }

  /** The node for all examples, repeated if it is the same for each. */
  all(node: Node): Node {
    return this.#mapped.get(node) ?? P.broadcast(node, [this.size, ...node.shape]);
  }

  readonly #varies = (unknown: S.Unknown): boolean =>
    unknown instanceof Count && this.#mapped.has(unknown.node.operands[0]);

  /** `size` with the greatest of the examples' values for each count that allows it. */
  readonly #padded = (size: Size): Size =>
    S.substitute(size, (unknown) => {
      if (!this.#varies(unknown) || !canPad(unknown as Count)) return unknown.size;
      const lengths = this.all((unknown as Count).node.operands[0]);
      return P.paddableSizeOf(P.pointwise("max", P.reduce("max", lengths, [0]), 0));
    });

  #map(node: Node, since: number): Node | undefined {
    if (is(node, P.COUNT)) return undefined;
    const attributes = node.counts.some(this.#varies) ? mapSizes(node.attributes, this.#padded) : node.attributes;
    const varying = node.counts.find((count) => this.#varies(count) && !canPad(count));
    if (varying) {
      const equivalent = withoutCounts(node, varying.node.device, (size) => S.unknownsOf(size).some(this.#varies));
      if (!equivalent) throw unstackable(varying.node);
      return this.run([equivalent], since).mapped(equivalent);
    }
    if (is(node, P.UNIFORM) && this.randomness !== "same") {
      if (this.randomness === "error") {
        throw new UsageError(
          `vmap: ${culpritOf(node)} draws random numbers; pass { randomness: "different" } or { randomness: "same" }`,
        );
      }
      return P.uniform({ ...node, shape: [this.size, ...node.shape] }, node.attributes.seed, node.attributes.draw);
    }
    const mapped = node.operands.map((operand) => this.#mapped.has(operand));
    if (!mapped.includes(true))
      return attributes === node.attributes ? undefined : this.all(build(node.primitive, node.operands, attributes));
    const operands = node.operands.map((operand) => this.#mapped.get(operand) ?? operand);
    const all = () => node.operands.map((operand) => this.all(operand));
    const keep = (checks: readonly Node[]) => void this.checks.push(...checks);
    const byRule = node.primitive.batch?.(operands, attributes, { size: this.size, mapped, all, keep });
    if (byRule) return byRule;
    const decomposition = node.primitive.decompose?.(node);
    if (!decomposition) throw unstackable(node);
    return this.run([decomposition], since).all(decomposition);
  }
}

const canPad = ({ node }: Count): boolean => is(node, P.COUNT) && node.attributes.canPad === true;

const culpritOf = (node: Node): string => node.origin?.operator ?? node.primitive.name;

const unstackable = (node: Node): Error =>
  new UsageError(
    `vmap: the size of the result of ${culpritOf(node)} depends on mapped values, so the examples can't be stacked. ` +
      "A selection may be mapped, reduced or written back, but not multiplied as a matrix, sorted or returned. " +
      "Use where on all of the tensor, or nonzero(x, { size })",
  );

/** `node` with the sizes that vary between examples computed as values. No shape can be. */
function withoutCounts(node: Node, device: Device, varies: (size: Size) => boolean): Node | undefined {
  if (is(node, P.REQUIRE)) {
    const { holds, message } = node.attributes;
    const sizesIn = (part: S.Message[number]) => (typeof part === "string" ? [] : [part].flat());
    // A check can show one number.
    const shown = message.flatMap(sizesIn).find(varies) ?? 0;
    const spell = (size: Size) => (!varies(size) ? size : S.same(size, shown) ? "{}" : "?");
    const spelt = message.flatMap((part) => {
      if (!sizesIn(part).some(varies)) return [part];
      const items = sizesIn(part)
        .flatMap((size) => [", ", spell(size)])
        .slice(1);
      return Array.isArray(part) ? ["[", ...items, "]"] : items;
    });
    const ok = P.scalar(holds, "bool", device);
    return P.check(ok, ok, spelt, P.scalar(shown, "int64", device));
  }
  const combiner = node.primitive === P.ACCUMULATE ? "add" : undefined;
  if (!(is(node, P.VIEW) || is(node, P.UPDATE) || is(node, P.ACCUMULATE))) return undefined;
  if (node.attributes.shape.some(varies)) return undefined;
  const [source, values] = node.operands;
  const [dims, indices] = [range(source.shape.length), P.sourceIndices(node.attributes, source.device)];
  return values ? P.scatter(source, dims, indices, values, combiner) : P.gather(source, dims, indices);
}

import { unknownsOf } from "../sizes/index.js";
import { Count, type Node, reachable, type TraceParts } from "./node.js";
import { formatTrace } from "./print.js";

/** A whole program at one stage of compiling. `String(trace)` is a readable listing. */
export class Trace {
  #nodes: readonly Node[] | undefined;
  #key: string | undefined;

  /** @internal */
  constructor(
    /** The pass that made it. */
    readonly title: string,
    /** @internal */
    readonly parts: TraceParts,
    /** @internal Nodes to list although nothing needs them. */
    readonly unused: readonly Node[] = [],
  ) {}

  /** @internal */
  get roots(): Node[] {
    const { inputs, outputs, writes, effects, sizes } = this.parts;
    const counts = sizes.flatMap(unknownsOf).flatMap((unknown) => (unknown instanceof Count ? unknown.node : []));
    return [...inputs, ...outputs, ...[...writes, effects].filter((node) => node !== undefined), ...counts];
  }

  /** @internal In an order to evaluate in. */
  get nodes(): readonly Node[] {
    this.#nodes ??= reachable(this.roots);
    return this.#nodes;
  }

  /** @internal Equal for traces of the same structure. */
  get key(): string {
    this.#key ??= this.structure(() => false);
    return this.#key;
  }

  /** @internal The trace as text with local names, less the attributes of the nodes that are `abstracted`. */
  structure(abstracted: (node: Node) => boolean): string {
    const positions = new Map(this.nodes.map((node, position) => [node, position]));
    const list = (nodes: readonly (Node | undefined)[]) => nodes.map((node) => node && positions.get(node)).join();
    const lines = this.nodes.map((node) => {
      const details = abstracted(node) ? node.dtype + node.device : node.key.slice(node.key.indexOf(")"));
      return `${node.primitive.name}(${list(node.operands)}${details}${list(node.counts.map((count) => count.node))}`;
    });
    const { inputs, outputs, writes, effects, sizes } = this.parts;
    const reported = [
      ...this.parts.arguments.map(({ key, domain }) => `${key} ${domain}`),
      ...sizes.map((size) => (typeof size === "number" ? size : size.key)),
    ];
    const names = new Map<string, number>();
    return [...lines, ...[inputs, outputs, writes, [effects]].map(list), reported]
      .join(";")
      .replace(/[$@]\d+/g, (name) => `$${names.get(name) ?? names.set(name, names.size).size - 1}`);
  }

  /** Its listing, with a line for each operation. */
  toString(): string {
    return formatTrace(this.title, this.parts, reachable([...this.roots, ...this.unused]));
  }
}

// The state of one kernel's lowering, and the lowering of single instructions.

import type { DType } from "../../base/dtype.js";
import type { Definition, Effect, Index, Kernel, Access as KernelAccess, Name, Search } from "../../kernel/kernel.js";
import { Ranges } from "../analysis/ranges.js";
import { Builder } from "../low/builder.js";
import {
  allOf,
  apply,
  call,
  cast,
  constant,
  elementOf,
  fromArithmetic,
  fromIndex,
  INT64,
  load,
  pointer,
  typeOf,
  variable,
  where,
} from "../low/expressions.js";
import type { Access, Buffer, Expression, Parameter, Statement } from "../low/ir.js";
import { maxThreadsOf } from "./geometry.js";
import type { Schedule } from "./schedule.js";
import { bisect, fillTree, searchTree } from "./search.js";

/**
 * The name in the low IR for one of the kernel's. No word of the lowering ends in `_`, or is just letters and a number.
 * Names that begin with `$` are the compiler's own.
 */
export const localName = (name: Name): Name =>
  name.startsWith("$") ? name.slice(1) : /^[a-z]+\d+$/.test(name) ? name : `${name}_`;

export class Scope {
  readonly out = new Builder();
  readonly ranges: Ranges;
  readonly parameters: readonly Parameter[];
  /** The allocations of shared memory, which belong before all else. */
  readonly allocations: Statement[] = [];
  readonly #values = new Map<Name, Expression>();
  readonly #buffers = new Map<Name, Buffer>();
  readonly #shared = new Map<Name, Buffer>();

  constructor(
    readonly kernel: Kernel,
    readonly schedule: Schedule,
  ) {
    this.ranges = new Ranges(kernel);
    const buffers = kernel.buffers.map(({ name, dtype, written }) =>
      this.bindBuffer(name, { name: localName(name), dtype, space: "global", written }),
    );
    const scalars = kernel.scalars.map(({ name, type }) =>
      this.bind(name, variable(localName(name), type === "index" ? INT64 : typeOf(type))),
    );
    this.parameters = [...buffers, ...scalars];
  }

  bind<Bound extends Expression>(name: Name, value: Bound): Bound {
    this.#values.set(name, value);
    return value;
  }

  bindBuffer(name: Name, buffer: Buffer): Buffer {
    this.#buffers.set(name, buffer);
    return buffer;
  }

  /** Defines one of the kernel's names. A constant is written where it is used. */
  let(name: Name, value: Expression): Expression {
    return this.bind(name, value.kind === "constant" ? value : this.out.let(localName(name), value));
  }

  readonly value = (name: Name): Expression => this.#values.get(name) as Expression;

  index(index: Index): Expression {
    return fromIndex(index, this.value);
  }

  buffer(name: Name): Buffer {
    return this.#buffers.get(name) as Buffer;
  }

  /** Memory is touched only where the access's guard and `enabled` hold. */
  access({ buffer, index, guard }: KernelAccess, enabled?: Expression): Access {
    const mask = allOf(enabled, guard === undefined ? undefined : this.value(guard));
    return { buffer: this.buffer(buffer), index: this.index(index), mask };
  }

  /** The buffer in shared memory that has this name, with `length` elements. */
  shared(name: Name, dtype: Buffer["dtype"], length: number): Buffer {
    const known = this.#shared.get(name);
    if (known) return known;
    const buffer: Buffer = { name, dtype, space: "shared", written: true };
    this.allocations.push({ kind: "allocate", buffer, length });
    this.#shared.set(name, buffer);
    return buffer;
  }

  /** The same, with `each` elements for each thread of a block. */
  sharedByThreads(name: Name, dtype: Buffer["dtype"], each = 1): Buffer {
    return this.shared(name, dtype, each * maxThreadsOf(this.schedule));
  }

  /** Memory is read only where `live` holds. */
  define(definition: Definition, live?: Expression): void {
    this.let(definition.name, this.#expression(definition, live));
  }

  /** It takes effect only where `enabled` holds. */
  effect(effect: Effect, enabled?: Expression): void {
    if (effect.kind === "store") {
      const access = this.access(effect, enabled);
      this.out.store(access, cast(this.value(effect.value), elementOf(access.buffer)), effect.combiner);
    } else {
      const failure: Statement = { kind: "fail", site: effect.site, witness: this.value(effect.witness) };
      this.out.if(allOf(enabled, apply("not", this.value(effect.ok))), () => this.out.add(failure));
    }
  }

  /** Fills the tree that the schedule gives `search`, if any. */
  fillTree(search: Search): void {
    const tree = this.#treeOf(search);
    if (!tree) return;
    const { sequence, dtype, length } = this.#sequenceOf(search);
    this.out.call(fillTree(dtype, tree.levels), tree.nodes, sequence, length);
  }

  #expression(definition: Definition, live: Expression | undefined): Expression {
    switch (definition.kind) {
      case "load":
        return load(this.access(definition, live));
      case "search":
        return this.#search(definition, live);
      default:
        return fromArithmetic(definition, this.value);
    }
  }

  #search(search: Search, live: Expression | undefined): Expression {
    const { sequence, dtype, length } = this.#sequenceOf(search);
    const [tree, value] = [this.#treeOf(search), this.value(search.value)];
    if (tree) return call(searchTree(dtype, search.right, tree.levels), tree.nodes, sequence, length, value);
    const count = call(bisect(dtype, search.right), sequence, length, value, constant(0, INT64), length);
    const { mask } = this.access(search, live);
    return mask ? where(mask, count, 0) : count;
  }

  #sequenceOf(search: Search) {
    const buffer = this.buffer(search.buffer);
    const sequence = pointer(buffer, this.index(search.index));
    return { sequence, dtype: buffer.dtype as DType, length: this.index(search.length) };
  }

  #treeOf({ name, buffer }: Search) {
    const { searchTrees } = this.schedule;
    if (!Object.hasOwn(searchTrees, name)) return undefined;
    const levels = searchTrees[name];
    return {
      levels,
      nodes: pointer(this.shared(`${localName(name)}_tree`, elementOf(this.buffer(buffer)), 2 ** levels)),
    };
  }
}

// Puts a kernel's expressions in order: names them, hoists each out of the loops that it does not vary in, and
// gathers reductions over the same axes into one loop.

import { memoized } from "../base/arrays.js";
import type { DType } from "../base/dtype.js";
import { InternalError } from "../base/errors.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { axesOf, type CheckSite, ComputedIndex, type Expression, LoopAxis, type Stored } from "./expression.js";
import type * as K from "./kernel.js";
import { mergeAxes } from "./merge-axes.js";
import type { Nest, Store, Walk } from "./nest.js";
import { type Literal, roundingOf, type ValueType } from "./scalar-ops.js";

/** Where a source's elements are. */
export interface Place {
  readonly buffer: number;
  readonly dtype: DType;
  readonly offset: number;
}

export interface EmitContext extends Pick<K.Kernel, "fragment" | "isRepeated"> {
  placeOf(source: Stored): Place;
  /** The source that holds a size in memory, if the host does not pass it. */
  sourceOf(unknown: S.Unknown): Stored | undefined;
  siteNumber(site: CheckSite): number;
  /** Whether the constant at this position, in the order of emission, is to be passed rather than written out. */
  isPassed(position: number): boolean;
}

export interface Constant {
  readonly value: number;
  /** Whether it is an operand or the offset of an address. Unlike an extent or a stride, those shape no loop. */
  readonly isIncidental: boolean;
}

export interface Emitted {
  readonly kernel: K.Kernel;
  /** What to pass for each of the kernel's buffers and scalars. */
  readonly buffers: readonly number[];
  readonly scalars: readonly Size[];
  /** Every constant that could be passed instead. */
  readonly constants: readonly Constant[];
  readonly rows: Size;
  /** The steps of each inner loop. */
  readonly steps: readonly Size[];
}

/** Whether the host's numbers can carry a constant. */
export const isPassable = (type: ValueType, value: Literal): boolean =>
  type !== "bool" && (type !== "int64" || Number.isSafeInteger(Number(value)));

/** A store rounds to its `dtype` by itself. */
const beforeRounding = (value: Expression, dtype: DType): Expression =>
  value.form.kind === "apply" && value.form.op === roundingOf(dtype) ? value.form.operands[0] : value;

/** A list of statements, with the names that it defines. */
class Scope {
  readonly statements: K.Statement[] = [];
  readonly names = new Map<Expression | string, K.Name>();

  constructor(readonly axes: readonly LoopAxis[] = []) {}
}

export const emit = (nest: Nest, context: EmitContext): Emitted => new Emitter(nest, context).run();

class Emitter {
  readonly #buffers = new Map<number, { name: K.Name; dtype: DType; written: boolean }>();
  readonly #scalars: { parameter: K.ScalarParameter; value: Size }[] = [];
  readonly #constants: Constant[] = [];
  readonly #steps: Size[] = [];
  readonly #counters = new Map<string, number>();
  readonly #extents: ReadonlyMap<LoopAxis, Size | undefined>;
  readonly #prelude = new Scope();
  #row = this.#prelude;
  #loop: Scope | undefined;

  constructor(
    readonly nest: Nest,
    readonly context: EmitContext,
  ) {
    this.#extents = mergeAxes(nest);
  }

  run(): Emitted {
    const { rows, inner, reductions, stores, walk, collides } = this.nest;
    const row = new Scope(rows);
    const axes = this.#declare(row);
    this.#row = row;

    const passes = new Map<string, Expression[]>();
    for (const reduction of reductions.toSorted((a, b) => a.passes - b.passes)) {
      const over = reduction.form.kind === "reduce" ? reduction.form.over : [];
      memoized(passes, `${reduction.passes} ${over.map((axis) => axis.key)}`, () => []).push(reduction);
    }
    for (const group of passes.values()) this.#reduce(group);
    if (walk) this.#walk(walk);
    else if (inner.length === 0) row.statements.push(...this.#stores(stores));
    else {
      this.#inLoop(inner, (scope) => {
        scope.statements.push(...this.#stores(stores.filter(({ isPerRow }) => !isPerRow)));
        return { kind: "map" };
      });
      row.statements.push(...this.#stores(stores.filter(({ isPerRow }) => isPerRow)));
    }

    const kernel: K.Kernel = {
      buffers: [...this.#buffers.values()],
      scalars: this.#scalars.map(({ parameter }) => parameter),
      prelude: this.#prelude.statements as K.Kernel["prelude"],
      axes,
      body: row.statements,
      collides,
      ...(this.context.fragment && { fragment: this.context.fragment }),
      ...(this.context.isRepeated && { isRepeated: true }),
    };
    const scalars = this.#scalars.map(({ value }) => value);
    const count = S.product(rows.map((axis) => axis.extent));
    return {
      kernel,
      buffers: [...this.#buffers.keys()],
      scalars,
      constants: this.#constants,
      rows: count,
      steps: this.#steps,
    };
  }

  #name(prefix: string): K.Name {
    const count = this.#counters.get(prefix) ?? 0;
    this.#counters.set(prefix, count + 1);
    return prefix + count;
  }

  #declare(scope: Scope): K.Axis[] {
    return scope.axes.flatMap((axis) => {
      const extent = this.#extents.get(axis);
      if (extent === undefined) return [];
      const declared = { name: this.#name("i"), extent: this.#index(extent) };
      scope.names.set(axis.key, declared.name);
      return declared;
    });
  }

  #inLoop(over: readonly LoopAxis[], fill: (scope: Scope) => DistributiveOmit<K.Loop, "axes" | "body">): void {
    const scope = new Scope(over);
    const axes = this.#declare(scope);
    this.#loop = scope;
    const loop = fill(scope);
    this.#loop = undefined;
    this.#row.statements.push({ ...loop, axes, body: scope.statements as K.Instruction[] });
    this.#steps.push(S.product(over.map((axis) => axis.extent)));
  }

  #reduce(group: readonly Expression[]): void {
    const forms = group.flatMap(({ form }) => (form.kind === "reduce" ? form : []));
    this.#inLoop(forms[0].over, () => ({
      kind: "reduce",
      reductions: forms.map(({ combiner, value }, i) => {
        const reduction = { value: this.#value(value), name: this.#name("total"), type: value.type, combiner };
        this.#row.names.set(group[i], reduction.name);
        return reduction;
      }),
    }));
  }

  #walk(walk: Walk): void {
    const buffer = this.#buffer(walk.target, true).buffer;
    this.#inLoop([walk.axis], () => {
      const [value, index] = [this.#value(walk.value), this.#index(walk.index)];
      if (walk.kind === "compact")
        return { kind: "compact", buffer, value, start: index, keep: this.#value(walk.keep) };
      return {
        kind: "scan",
        buffer,
        value,
        index,
        type: walk.value.type,
        combiner: walk.combiner,
        initial: this.#value(walk.initial),
      };
    });
  }

  /** All values are computed before any is stored, since a store may replace what another reads. */
  #stores(stores: readonly Store[]): K.Effect[] {
    return stores.map(({ target, index, value, guard, combiner }) => ({
      kind: "store",
      value: this.#value(combiner ? value : beforeRounding(value, this.context.placeOf(target).dtype)),
      combiner,
      ...this.#access(target, index, guard, true),
    }));
  }

  #buffer(source: Stored, written: boolean): { buffer: K.Name; offset: number } {
    const { buffer, dtype, offset } = this.context.placeOf(source);
    const parameter = memoized(this.#buffers, buffer, () => ({ name: this.#name("buffer"), dtype, written }));
    parameter.written ||= written;
    return { buffer: parameter.name, offset };
  }

  #access(source: Stored, index: Size, guard: Expression | undefined, written = false): K.Access {
    const { buffer, offset } = this.#buffer(source, written);
    return { buffer, index: this.#index(S.add(index, offset), true), guard: guard && this.#value(guard) };
  }

  #pass(value: Size, type: K.ScalarParameter["type"]): K.Name {
    const name = this.#name(type === "index" ? "n" : "x");
    this.#scalars.push({ parameter: { name, type }, value });
    return name;
  }

  #isPassed(value: number, isIncidental: boolean): boolean {
    return this.context.isPassed(this.#constants.push({ value, isIncidental }) - 1);
  }

  #index(size: Size, isAddress = false): K.Index {
    const varies = (term: S.Monomial) =>
      !term.factors.some((f) => f instanceof LoopAxis && this.#extents.get(f) === undefined);
    const terms = S.termsOf(size).filter(varies);
    // The constant term sorts first, and reads better last.
    return [...terms.filter(({ key }) => key), ...terms.filter(({ key }) => !key)].map(({ coefficient, factors }) => {
      const names = factors.map((factor) => this.#factor(factor));
      const isUnitStride = Math.abs(coefficient) === 1 && names.length > 0;
      if (isUnitStride || !this.#isPassed(coefficient, isAddress && names.length === 0))
        return { coefficient, factors: names };
      return { coefficient: 1, factors: [...names, this.#pass(coefficient, "index")] };
    });
  }

  #known(key: Expression | string): K.Name | undefined {
    return this.#loop?.names.get(key) ?? this.#row.names.get(key) ?? this.#prelude.names.get(key);
  }

  #scopeFor(axes: readonly LoopAxis[]): Scope {
    return this.#loop?.axes.some((axis) => axes.includes(axis)) ? this.#loop : this.#row;
  }

  #factor(factor: S.Factor): K.Name {
    const known = this.#known(factor.key);
    if (known) return known;
    const size = S.fromFactor(factor);
    const isSize = !S.unknownsOf(size).some(
      (unknown) => unknown instanceof LoopAxis || unknown instanceof ComputedIndex,
    );
    const scope = isSize ? this.#prelude : this.#scopeFor(axesOf([size]));
    const name = this.#defineFactor(factor, scope);
    scope.names.set(factor.key, name);
    return name;
  }

  #defineFactor(factor: S.Factor, { statements }: Scope): K.Name {
    const define = (definition: DistributiveOmit<K.IndexDefinition, "name">): K.Name => {
      const name = this.#name("k");
      statements.push({ ...definition, name });
      return name;
    };
    if (factor instanceof ComputedIndex) return define({ kind: "toIndex", value: this.#value(factor.value) });
    if (factor instanceof S.Operation) {
      const unsigned = factor.operands.every((operand) => S.provesAtMost(0, operand));
      const op =
        unsigned && factor.op === "floorDiv" ? "quotient" : unsigned && factor.op === "mod" ? "remainder" : factor.op;
      return define({ kind: "index", op, operands: factor.operands.map((operand) => this.#index(operand)) });
    }
    const source = this.context.sourceOf(factor);
    if (!source) return this.#pass(factor.size, "index");
    // Where a count lies is passed, so that kernels which differ in nothing else are one.
    const { buffer, offset } = this.#buffer(source, false);
    const value = this.#name("count");
    statements.push({
      kind: "load",
      name: value,
      type: "int64",
      buffer,
      index: [{ coefficient: 1, factors: [this.#pass(offset, "index")] }],
    });
    return define({ kind: "toIndex", value });
  }

  #value(expression: Expression): K.Name {
    const known = this.#known(expression);
    if (known) return known;
    const scope = this.#scopeFor(expression.axes);
    const name = this.#defineValue(expression, scope);
    scope.names.set(expression, name);
    return name;
  }

  #defineValue({ form, type }: Expression, { statements }: Scope): K.Name {
    const define = (definition: DistributiveOmit<K.ValueDefinition, "name" | "type">, as: ValueType = type): K.Name => {
      const name = this.#name("v");
      statements.push({ ...definition, name, type: as });
      return name;
    };
    switch (form.kind) {
      case "constant": {
        const value = Number(form.value);
        const isReal = type === "float32" || type === "float64";
        if (!isPassable(type, form.value) || !this.#isPassed(value, true)) return define(form);
        const passed = isReal
          ? this.#pass(value, "float64")
          : define({ kind: "fromIndex", index: [{ coefficient: 1, factors: [this.#pass(value, "index")] }] }, "int64");
        return type === "float64" || type === "int64"
          ? passed
          : define({ kind: "apply", op: "cast", operands: [passed] });
      }
      case "real":
        return this.#pass(form.unknown.size, "float64");
      case "fromIndex":
        return define({ kind: "fromIndex", index: this.#index(form.index) });
      case "inRange":
        return define({
          kind: "inRange",
          index: this.#index(form.index),
          extent: form.extent === undefined ? undefined : this.#index(form.extent),
        });
      case "load":
        return define({ kind: "load", ...this.#access(form.source, form.index, form.guard) });
      case "search": {
        const [value, length] = [this.#value(form.value), this.#index(form.length)];
        return define({
          kind: "search",
          ...this.#access(form.source, form.index, form.guard),
          value,
          length,
          right: form.right,
        });
      }
      case "apply":
        return define({ kind: "apply", op: form.op, operands: form.operands.map((operand) => this.#value(operand)) });
      case "checked": {
        const [value, ok, witness] = [form.value, form.ok, form.witness].map((operand) => this.#value(operand));
        statements.push({ kind: "check", ok, witness, site: this.context.siteNumber(form.site) });
        return value;
      }
      case "reduce":
        throw new InternalError("a reduction was needed before its loop");
    }
  }
}

type DistributiveOmit<T, Key extends PropertyKey> = T extends unknown ? Omit<T, Key> : never;

// A kernel's arithmetic before it is put in order: a graph of values in which equal ones are shared. Integer
// arithmetic on loop indices stays in the algebra of sizes, where bounds are known and guards can be proved away.

import { memoized, sameFor, unique } from "../base/arrays.js";
import { roundTo } from "../base/elements.js";
import type { Message, Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import {
  BIT_OPS,
  type Combiner,
  type Comparison,
  isComparison,
  type Literal,
  MATH_FUNCTIONS,
  type ScalarOp,
  type ValueType,
} from "./scalar-ops.js";

export class LoopAxis extends S.Unknown {
  constructor(readonly extent: Size) {
    super("i", 0, S.sub(extent, 1));
  }
}

/** The position of a step of `axes` among all their steps. */
export const flatIndexOf = (axes: readonly LoopAxis[]): S.Size =>
  S.flattenIndex(
    axes.map(({ size }) => size),
    axes.map(({ extent }) => extent),
  );

/** A computed int64 that serves as an index. */
export class ComputedIndex extends S.Unknown {
  constructor(
    readonly value: Expression,
    [lower, upper]: readonly [Size, Size] = value.form.kind === "search"
      ? [0, value.form.length]
      : [-Infinity, Infinity],
  ) {
    super("j", lower, upper);
  }
}

/** Whatever the scheduler keeps in a buffer. */
export interface Stored {
  readonly id: number;
}

/** What to tell the user when a check fails. `{}` in the text stands for the witness. */
export interface CheckSite {
  readonly id: number;
  readonly message: Message;
}

interface Read {
  readonly source: Stored;
  readonly index: Size;
  readonly guard?: Expression;
}

/** See the instructions of the same names in `kernel.ts`. */
export type Form =
  | { readonly kind: "constant"; readonly value: Literal }
  | { readonly kind: "real"; readonly unknown: S.Unknown }
  | { readonly kind: "fromIndex"; readonly index: Size }
  | { readonly kind: "inRange"; readonly index: Size; readonly extent?: Size }
  | ({ readonly kind: "load" } & Read)
  | ({ readonly kind: "search"; readonly length: Size; readonly value: Expression; readonly right: boolean } & Read)
  | { readonly kind: "apply"; readonly op: ScalarOp; readonly operands: readonly Expression[] }
  | {
      readonly kind: "reduce";
      readonly combiner: Combiner;
      readonly over: readonly LoopAxis[];
      readonly value: Expression;
    }
  /** `value`, with a check on the way. */
  | {
      readonly kind: "checked";
      readonly value: Expression;
      readonly ok: Expression;
      readonly witness: Expression;
      readonly site: CheckSite;
    };

export interface Expression {
  readonly id: number;
  readonly type: ValueType;
  readonly form: Form;
  /** The loops that it varies in. */
  readonly axes: readonly LoopAxis[];
  /** The longest chain of reductions that it waits for, itself included. */
  readonly passes: number;
}

/** The indices that a form mentions. */
export function indicesOf(form: Form): Size[] {
  if (form.kind === "reduce") return form.over.map((axis) => axis.extent);
  if (form.kind === "search") return [form.index, form.length];
  if (form.kind === "inRange") return [form.index, form.extent ?? 0];
  return "index" in form ? [form.index] : [];
}

function operandsOf(form: Form): readonly (Expression | undefined)[] {
  if (form.kind === "apply") return form.operands;
  if (form.kind === "load") return [form.guard];
  if (form.kind === "search") return [form.guard, form.value];
  if (form.kind === "checked") return [form.value, form.ok, form.witness];
  return form.kind === "reduce" ? [form.value] : [];
}

/** The expressions that a form needs, also through its indices. */
export function inputsOf(form: Form): Expression[] {
  return [...operandsOf(form).filter((operand) => operand !== undefined), ...computedIn(indicesOf(form))];
}

export const computedIn = (indices: Shape): Expression[] =>
  indices.flatMap(S.unknownsOf).flatMap((unknown) => (unknown instanceof ComputedIndex ? unknown.value : []));

export const axesOf = (indices: Shape): LoopAxis[] =>
  unique(
    indices
      .flatMap(S.unknownsOf)
      .flatMap((unknown) =>
        unknown instanceof ComputedIndex ? unknown.value.axes : unknown instanceof LoopAxis ? unknown : [],
      ),
  );

/** Coefficients past this could carry an index beyond what JavaScript's numbers hold exactly. */
const LARGEST_COEFFICIENT = 2 ** 31;

/** Each operation in the algebra of sizes, where that has it. */
const INDEX_ARITHMETIC: Record<Exclude<ScalarOp, Comparison>, ((a: Size, b: Size) => Size | undefined) | null> = {
  ...sameFor([...MATH_FUNCTIONS, "div", "logAddExp", "roundToFloat16", "roundToBfloat16", "uniform"], null),
  ...sameFor(
    [...BIT_OPS, "bitCount", "shiftLeft", "shiftRight", "abs", "truncDiv", "rem", "intPow", "where", "cast"],
    null,
  ),
  neg: S.neg,
  add: S.add,
  sub: S.sub,
  min: S.min,
  max: S.max,
  mul: (a, b) => (isExtent(a) || isExtent(b) ? S.mul(a, b) : undefined),
  floorDiv: (a, b) => (isExtent(b) && S.provesAtMost(0, b) ? S.floorDiv(a, b) : undefined),
  mod: (a, b) => (isExtent(b) && S.provesAtMost(0, b) ? S.mod(a, b) : undefined),
};

/** Whether `size` is made of constants and sizes of tensors alone, which keeps products with it in range. */
const isExtent = (size: Size): boolean =>
  S.unknownsOf(size).every((u) => u.lower === 0 && !(u instanceof LoopAxis || u instanceof ComputedIndex));

const isModest = (size: Size): boolean =>
  S.termsOf(size).every(
    ({ coefficient, factors }) => Math.abs(coefficient) <= LARGEST_COEFFICIENT && factors.length <= 3,
  );

/** Builds the expressions of one kernel. */
export class Expressions {
  readonly #shared = new Map<string, Expression>();
  readonly #computed = new Map<Expression, Size>();

  #make(type: ValueType, form: Form, detail: string | number): Expression {
    const [indices, operands] = [indicesOf(form), operandsOf(form)];
    const key = `${form.kind} ${type} ${detail} ${indices.map(S.keyOf)} ${operands.map((operand) => operand?.id)}`;
    return memoized(this.#shared, key, () => {
      const inputs = inputsOf(form);
      const axes = unique([...axesOf(indices), ...inputs.flatMap((input) => input.axes)]);
      const passes = Math.max(0, ...inputs.map((input) => input.passes));
      const id = this.#shared.size;
      if (form.kind !== "reduce") return { id, type, form, axes, passes };
      return { id, type, form, axes: axes.filter((axis) => !form.over.includes(axis)), passes: passes + 1 };
    });
  }

  constant(type: ValueType, value: Literal): Expression {
    const exact = roundTo(value, type);
    return this.#make(type, { kind: "constant", value: exact }, Object.is(exact, -0) ? "-0" : String(exact));
  }

  real(unknown: S.Unknown): Expression {
    return this.#make("float64", { kind: "real", unknown }, unknown.key);
  }

  fromIndex(index: Size): Expression {
    return typeof index === "number"
      ? this.constant("int64", index)
      : this.#make("int64", { kind: "fromIndex", index }, "");
  }

  /** The int64 `value` as an index, which is known to lie within `bounds`. */
  toIndex(value: Expression, bounds?: readonly [Size, Size]): Size {
    return this.#knownIndex(value) ?? memoized(this.#computed, value, () => new ComputedIndex(value, bounds).size);
  }

  #knownIndex({ type, form }: Expression): Size | undefined {
    if (form.kind === "fromIndex") return form.index;
    const small = type === "int64" && form.kind === "constant" && isModest(Number(form.value));
    return small ? Number(form.value) : undefined;
  }

  /** Whether `0 <= index`, and `index < extent` if there is one. */
  inRange(index: Size, extent?: Size): Expression {
    const below = extent === undefined || S.provesLess(index, extent);
    if (below && S.provesAtMost(0, index)) return this.constant("bool", 1);
    const never = S.provesLess(index, 0) || (extent !== undefined && S.provesAtMost(extent, index));
    return never
      ? this.constant("bool", 0)
      : this.#make("bool", { kind: "inRange", index, extent: below ? undefined : extent }, "");
  }

  /** Both guards at once. `undefined` is the guard that always holds. */
  both(a: Expression | undefined, b: Expression | undefined): Expression | undefined {
    const guard = a && b ? this.apply("and", a, b) : (a ?? b);
    return guard?.form.kind === "constant" && guard.form.value ? undefined : guard;
  }

  load(type: ValueType, read: Read): Expression {
    return this.#make(type, { kind: "load", ...read }, read.source.id);
  }

  search(read: Read, length: Size, value: Expression, right: boolean): Expression {
    return this.#make("int64", { kind: "search", ...read, length, value, right }, `${read.source.id} ${right}`);
  }

  reduce(combiner: Combiner, over: readonly LoopAxis[], value: Expression): Expression {
    if (over.length === 0) return value;
    return this.#make(
      value.type,
      { kind: "reduce", combiner, over, value },
      `${combiner} ${over.map((axis) => axis.key)}`,
    );
  }

  checked(value: Expression, ok: Expression, witness: Expression, site: CheckSite): Expression {
    if (ok.form.kind === "constant" && ok.form.value) return value;
    return this.#make(value.type, { kind: "checked", value, ok, witness, site }, site.id);
  }

  cast(value: Expression, type: ValueType): Expression {
    if (value.type === type) return value;
    const { form } = value;
    // Every type holds 0 and 1.
    if (form.kind === "apply" && form.op === "cast" && form.operands[0].type === "bool")
      return this.cast(form.operands[0], type);
    return this.#make(type, { kind: "apply", op: "cast", operands: [value] }, "cast");
  }

  apply(op: Exclude<ScalarOp, "cast">, ...operands: Expression[]): Expression {
    const type = isComparison(op) ? "bool" : op === "uniform" ? "float64" : operands[op === "where" ? 1 : 0].type;
    return (
      this.#onIndices(op, operands) ?? decided(op, operands) ?? this.#make(type, { kind: "apply", op, operands }, op)
    );
  }

  #onIndices(op: ScalarOp, operands: Expression[]): Expression | undefined {
    const indices = operands.map((operand) => this.#knownIndex(operand));
    if (indices.includes(undefined)) return undefined;
    const [a, b] = indices as Size[];
    if (op === "le" || op === "lt") return this.inRange(S.sub(S.sub(b, a), op === "lt" ? 1 : 0));
    if (op === "eq") return this.inRange(S.sub(a, b), 1);
    if (op === "ne") return undefined;
    const result = INDEX_ARITHMETIC[op]?.(a, b);
    return result !== undefined && isModest(result) ? this.fromIndex(result) : undefined;
  }
}

/** The result of a logical operation that a constant operand decides. */
function decided(op: ScalarOp, operands: Expression[]): Expression | undefined {
  const [a, b] = operands;
  if (op === "where") return a.form.kind === "constant" ? operands[a.form.value ? 1 : 2] : undefined;
  if ((op !== "and" && op !== "or") || a.type !== "bool") return undefined;
  if (a === b) return a;
  const [known, other] = a.form.kind === "constant" ? [a, b] : [b, a];
  if (known.form.kind !== "constant") return undefined;
  return Boolean(known.form.value) === (op === "and") ? other : known;
}

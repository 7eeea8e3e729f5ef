// The tensor IR: a graph of pure, immutable values, each the result of one primitive.

import type { Device } from "../base/device.js";
import { type DType, isComplex, realTypeOf } from "../base/dtype.js";
import type { Expression, Expressions } from "../kernel/expression.js";
import type { Combiner } from "../kernel/scalar-ops.js";
import { type Bindings, intervalOf, type Shape, type Size, Unknown } from "../sizes/index.js";

export interface TensorType {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly device: Device;
}

/** How a complex tensor lies in memory. Any other type is left as it is. */
export const asPairs = ({ dtype, shape, device }: TensorType): TensorType =>
  isComplex(dtype) ? { dtype: realTypeOf(dtype), shape: [...shape, 2], device } : { dtype, shape, device };

/** The type of a node with several results. Only `result` nodes read it. */
export type TupleType = readonly TensorType[];

/** The user's call that a node came from. */
export interface Origin {
  readonly operator: string;
  /** What it was called with, as text. */
  readonly arguments?: string;
  /** `file:line`, where it was recorded. */
  readonly location?: string;
}

export interface Node<Attributes = unknown> extends TensorType {
  /** Greater than that of every node that this one needs, so ascending ids are an order to evaluate in. */
  readonly id: number;
  readonly primitive: Primitive<Attributes>;
  readonly operands: readonly Node[];
  /** Plain data, in which sizes may stand anywhere. */
  readonly attributes: Attributes;
  /** The sizes in `attributes` that depend on values. This node needs their nodes as it needs its operands. */
  readonly counts: readonly Count[];
  /** Set if its value is a tuple. It then passes for a 0-d tensor, which is a float if any element is. */
  readonly elements: TupleType | undefined;
  /** Whether a gradient can flow through it to a mark or to an input that requires one. */
  readonly differentiable: boolean;
  readonly origin?: Origin;
  /** Equal for nodes that compute the same. */
  readonly key: string;
}

/** A size that the host supplies with each call. `hint` is its value in the call that was traced. */
export class Argument extends Unknown {
  constructor(
    name: string,
    readonly hint: number,
    /** A `size` is never negative. A `real` is a float, and never takes part in the algebra of sizes. */
    readonly domain: "size" | "integer" | "real" = "size",
    /** The value that tuning choices go by. A retrace that must agree with an earlier trace keeps that one's. */
    readonly typical = hint,
  ) {
    super(name, domain === "size" ? 0 : -Infinity);
  }
}

export const domainOf = (value: number): Argument["domain"] =>
  !Number.isSafeInteger(value) ? "real" : value < 0 ? "integer" : "size";

/** A size that depends on values: that of the 0-d int64 `node`. */
export class Count extends Unknown {
  constructor(
    name: string,
    readonly node: Node,
    bound: Size,
  ) {
    super(name, 0, bound);
  }
}

/** The value of each argument in the call that was traced. */
export const HINTS: Bindings = { get: (unknown) => (unknown instanceof Argument ? unknown.hint : undefined) };

export const TYPICAL: Bindings = { get: (unknown) => (unknown instanceof Argument ? unknown.typical : undefined) };

/** Stands for a count that has no bound. */
const UNBOUNDED_ESTIMATE = 2 ** 16;

/** A guess at a size, to choose between ways that are all correct. */
export function estimate(size: Size, bindings = TYPICAL): number {
  const [, most] = intervalOf(size, bindings);
  return Number.isFinite(most) ? most : UNBOUNDED_ESTIMATE;
}

/** What a primitive lowers one element with, into a kernel's arithmetic. */
export interface Lowering {
  readonly math: Expressions;
  /** Where this is false the element being lowered is not wanted, and its index may be out of range. */
  readonly guard: Expression | undefined;
  /** An element of `node`. Where `guard` is false it has any value, and no memory is touched. */
  read(node: Node, index: Shape, guard?: Expression): Expression;
  /** Combines `element` over all indices within `extents`. */
  reduce(combiner: Combiner, extents: Shape, element: (index: Shape) => Expression): Expression;
  /** The place of `value` in the ascending last dimension of `table`, at `row` of its other dimensions. */
  search(table: Node, row: Shape, value: Expression, right: boolean): Expression;
}

/** The same for a primitive that shapes its whole kernel. It calls `rows` once, then one of the others. */
export interface KernelLowering extends Lowering {
  /** Runs the kernel for every index within `extents`, and gives that index. */
  rows(extents: Shape): Shape;
  store(
    index: Shape,
    value: Expression,
    options?: { guard?: Expression; combiner?: Combiner; collides?: boolean },
  ): void;
  /** Stores the running combination of `steps` values, each at its own index. */
  scan(
    combiner: Combiner,
    initial: Expression,
    steps: Size,
    step: (at: Size) => [index: Shape, value: Expression],
  ): void;
  /** Stores `value + b` for each set bit `b` of the int32 `keep`, one after another from `start`. */
  compact(start: Size, steps: Size, step: (at: Size) => [keep: Expression, value: Expression]): void;
}

/** A `vmap` in progress. Mapped values have their examples along a new first dimension. */
export interface Batch {
  readonly size: Size;
  /** For each operand, whether it is mapped. */
  readonly mapped: readonly boolean[];
  /** Every operand with a first dimension, repeated if it is not mapped. */
  all(): Node[];
  /** Keeps alive checks that the mapped result does not depend on. */
  keep(checks: readonly Node[]): void;
}

/**
 * How a routine finds an operand in memory: in row-major order from the start of its buffer, with any strides, or with
 * a stride of 1 along one of some dimensions, which count from the end. An operand that lies otherwise is copied.
 */
export type OperandLayout = "contiguous" | "strided" | { readonly unitStride: readonly number[] };

/** A tensor's dimensions, from the outermost in memory to the innermost. */
export type Order = readonly number[];

/**
 * The orders in which a routine wants its tensors to be dense. Those without one stay as the operation has them. A call
 * that has been given its layout has it among its attributes, and its tensors have their dimensions in those orders.
 * A layout with no operands is an offer, which is taken where the first result is read in that order.
 */
export interface CallLayout {
  readonly operands: readonly (Order | undefined)[];
  readonly results: readonly (Order | undefined)[];
  /** Otherwise the routine also takes the call as it is, which it gets where the copies would cost more. */
  readonly isRequired: boolean;
}

/** How an operation is handed to a backend's routine of the same name. */
export interface CallingConvention<Attributes = unknown> {
  /** For each operand. The default is contiguous. */
  readonly layouts: readonly OperandLayout[];
  /** For all operands past those. */
  readonly rest?: OperandLayout;
  /** Takes the place of `layouts` where the attributes say which operand is which. */
  layoutsFor?(attributes: Attributes): readonly OperandLayout[];
  /** The dimension of the first operand and of the results whose size a routine may read from memory, if any. */
  rowDim?(node: Node<Attributes>): number | undefined;
  /** The operand that would take longer to store and load than the call takes, if any. It may get a prologue. */
  boundBy?(node: Node<Attributes>): number | undefined;
  /** Its multiplications and additions, for profiles. */
  flops?(node: Node<Attributes>): Size;
}

/** Which derivative a pullback is built for. They differ only at `noGrad`, which lets tangents pass. */
export type DerivativeMode = "reverse" | "forward";

/**
 * One strict operation, with all of its rules. Primitives never promote or broadcast. Sizes that must be equal may be
 * different expressions: whoever builds a node has required them to be equal.
 */
export type Primitive<Attributes = unknown, Type = TensorType | TupleType> = Rules<Attributes, Type> &
  States<"gradient" | "gradients"> &
  States<"batch"> &
  States<"element" | "kernel" | "transparent">;

/** Requires one of these rules to be stated, if only as `null`, so that the type check finds a forgotten one. */
type States<Rule extends keyof Rules<unknown, unknown>> = Rule extends unknown
  ? Readonly<Record<Rule, unknown>>
  : never;

/** The rules that may be `null`. As methods, they let a primitive pass for one with unknown attributes. */
interface Methods<Attributes> {
  gradient(cotangent: Node, node: Node<Attributes>, operand: number): Node | undefined;
  batch(operands: readonly Node[], attributes: Attributes, batch: Batch): Node | undefined;
  element(node: Node<Attributes>, index: Shape, lowering: Lowering): Expression;
}

interface Rules<Attributes, Type> {
  readonly name: string;
  type(operands: readonly Node[], attributes: Attributes): Type;
  /** How many of its last operands must have one dtype, and how many of its first ones one rank. For the checker. */
  readonly alike?: { readonly dtypes: number; readonly ranks: number };
  /** An equal node that is simpler, tried whenever one is built. */
  simplify?(operands: readonly Node[], attributes: Attributes): Node | undefined;
  /** Overrides the usual rule, by which a float is differentiable if any operand is. */
  differentiable?(operands: readonly Node[], attributes: Attributes): boolean;

  /** The cotangent of one float operand; `undefined` is zero. Forward derivatives are transposed from this. */
  readonly gradient?: Methods<Attributes>["gradient"] | null;
  /** The same for a primitive with several results: the cotangents of all operands that are `wanted`. */
  gradients?(
    cotangents: readonly (Node | undefined)[],
    node: Node<Attributes>,
    wanted: readonly boolean[],
    mode: DerivativeMode,
  ): (Node | undefined)[];
  /** The mapped result, from operands of which at least one is mapped. A composite may decline. */
  readonly batch?: Methods<Attributes>["batch"] | null;

  /** One element, which lets the node be computed inside its readers' kernels. `null` is for what no generated kernel computes. */
  readonly element?: Methods<Attributes>["element"] | null;
  /** For a primitive that needs a kernel of its own. */
  kernel?(node: Node<Attributes>, lowering: KernelLowering): void;
  /** For a composite: its value in other operations, which take its place unless a backend claims it. */
  decompose?(node: Node<Attributes>): Node;
  /** For a primitive that a backend's routine computes. */
  readonly call?: CallingConvention<Attributes>;
  /** Each element is a loop over its operand, so it is fused only into a kernel whose rows are its own. */
  readonly reduces?: boolean;
  /** What one element costs, in additions. 0 is for views and fills; the default is 1. */
  readonly cost?: number;
  /** Whether computing all of the node's elements computes all of an operand's. The default is yes. */
  readsWhole?(node: Node<Attributes>, operand: number): boolean;
  /** Its kernel changes some elements of the first operand, in place if nothing else needs that. */
  readonly overwrites?: boolean;
  /** Its value is not a function of its operands and attributes alone, so it is never a constant. */
  readonly opaque?: boolean;
  /** Whether it must run, and in its turn, even if nothing reads it. See `primitives/effects.ts`. */
  hasEffect?(node: Node<Attributes>): boolean;
  /** Its value is its first operand's. It is an autodiff marker, which is gone before anything is scheduled. */
  readonly transparent?: boolean;
  /** It is a loop, some of whose results have a row for each step. */
  readonly stacks?: boolean;
  /** Each element depends only on the operands' elements at the same index. */
  readonly elementwise?: boolean;
  /** No two elements along its last dimension are equal. */
  readonly isDistinctInRows?: boolean;
  /** The number that all of its elements are, which a listing then writes in the node's place. */
  literal?(node: Node<Attributes>): string | undefined;
  /** The node with its literal numbers replaced, so that traces which differ only in those can share an executable. */
  withNumbers?(operands: readonly Node[], attributes: Attributes, replace: NumberMap): Node;
  /** Its result permuted by `order`, from operands that all are. */
  inOrder?(operands: readonly Node[], attributes: Attributes, order: Order): Node;
  /** The size that a 0-d int64 result stands for. */
  size?(node: Node<Attributes>): Size;
  /** Bounds on an integer result, or on the first of several, given those of its operands. */
  bounds?(node: Node<Attributes>, boundsOf: (operand: Node) => Bounds | undefined): Bounds | undefined;
}

export type NumberMap = (value: number, domain: Argument["domain"]) => Size;

/** `shape` with its numbers replaced, but for 0 and 1, which rules treat apart. */
export const mapShape = (shape: Shape, replace: NumberMap): Size[] =>
  shape.map((size) => (typeof size === "number" && size > 1 ? replace(size, "size") : size));

/** The same for a float. Only a finite one can be an argument. */
export const mapReal = (value: Size, replace: NumberMap): Size =>
  typeof value === "number" && Number.isFinite(value) && !Object.is(value, -0) ? replace(value, "real") : value;

/** Inclusive. */
export type Bounds = readonly [low: Size, high: Size];

/** The boundary of a program. */
export interface TraceParts {
  /** Numbers from the host. */
  readonly arguments: readonly Argument[];
  /** Each is one contiguous buffer. */
  readonly inputs: readonly Node[];
  readonly outputs: readonly Node[];
  /** For each input, the value that its buffer is left with, if that changes. */
  readonly writes: readonly (Node | undefined)[];
  /** The last token of its effects: its checks, and the writes that follow any of them. */
  readonly effects?: Node;
  /** Sizes that the host wants to know after each run. */
  readonly sizes: readonly Size[];
}

export const is = <A>(node: Node, primitive: Primitive<A>): node is Node<A> => node.primitive === primitive;

/** The type of what orders effects. It has no value, and takes no memory. */
export const TOKEN: TupleType = [];

export const isToken = ({ elements }: Node): boolean => elements === TOKEN;

export const rankOf = (type: TensorType): number => type.shape.length;

export const dependenciesOf = (node: Node): readonly Node[] =>
  node.counts.length === 0 ? node.operands : [...node.operands, ...node.counts.map((count) => count.node)];

/** `roots` and all that they need, in order. The search stops short of nodes that are `known`, or older than `since`. */
export function reachable(roots: Iterable<Node>, since = 0, known?: Pick<Set<Node>, "has">): Node[] {
  const found = new Set<Node>();
  for (const root of roots) if (root.id >= since && !known?.has(root)) found.add(root);
  for (const node of found)
    for (const next of dependenciesOf(node)) if (next.id >= since && !known?.has(next)) found.add(next);
  return [...found].sort((a, b) => a.id - b.id);
}

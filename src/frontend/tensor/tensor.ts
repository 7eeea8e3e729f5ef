import type { Device } from "../../base/device.js";
import type { DType } from "../../base/dtype.js";
import { UsageError, UsageRangeError, UsageTypeError } from "../../base/errors.js";
import { leavesOf } from "../../base/tree.js";
import { isStatic, product, type Shape } from "../../sizes/index.js";
import { Layout, stepsOf, type ViewStep, withStep } from "./layout.js";
import { ambient, pin, type Scope } from "./scope.js";
import { type Storage, Variable } from "./storage.js";
import { SymInt } from "./sym-int.js";

/** Its text ends up in the engine's error. */
const NO_CLONE = Symbol("a tensor is a handle on this thread's memory; send it with toMessage");

/** A handle on an array of numbers. Make one with `tensor`, `zeros`, `randn` and their kin. */
export class Tensor {
  #variable: Variable;
  #layout: Layout;
  #steps: readonly ViewStep[] | undefined;
  #scope = ambient.recorder?.scope;
  #isDisposed = false;
  #isView = false;
  /** @internal `postMessage` sees no private field, and would deliver an empty object. At a symbol it throws. */
  readonly noClone = NO_CLONE;

  /** @internal */
  constructor(
    variable: Variable,
    layout: Layout,
    steps?: readonly ViewStep[],
    /** @internal The tensor from outside that it stands for in a trace, and its place among the session's. */
    readonly original?: { readonly tensor: Tensor; readonly position: number },
  ) {
    if (!(variable instanceof Variable))
      throw new UsageTypeError("make a tensor with torch.tensor(data), not with new");
    this.#variable = variable;
    this.#layout = layout;
    this.#steps = steps;
    variable.storage.addHandle();
    this.#scope?.step?.noteMade(this);
  }

  /** @internal A tensor on all of a new storage. */
  static over(storage: Storage, shape: Shape): Tensor {
    return new Tensor(new Variable(storage), new Layout(shape));
  }

  /** @internal */
  get isDisposed(): boolean {
    return this.#isDisposed;
  }

  /** @internal Whether a view operator made it. */
  get isView(): boolean {
    return this.#isView;
  }

  /** @internal The transform that it was made in. */
  get scope(): Scope | undefined {
    if (this.#scope?.isOpen === false) this.#scope.step?.settle(this);
    return this.#scope;
  }

  /** @internal As recorded, and so perhaps of a lazy step that has ended. */
  get recorded(): { variable: Variable; layout: Layout; isSettled: boolean } {
    return { variable: this.#variable, layout: this.#layout, isSettled: !this.#scope };
  }

  /** @internal Makes a tensor of a lazy step an ordinary one, once its storage is real. */
  settle(layout: Layout): void {
    this.#layout = layout;
    this.#steps = this.#scope = undefined;
  }

  /** @internal Makes this handle show what `other` does. */
  become(other: Tensor): void {
    this.#variable = other.variable;
    this.settle(other.layout);
    this.#variable.storage.addHandle();
  }

  /** @internal */
  get layout(): Layout {
    if (this.#scope?.isOpen === false) this.#scope.step?.settle(this);
    return this.#layout;
  }

  /** @internal Throws if the tensor may no longer be used. */
  get variable(): Variable {
    if (this.#isDisposed) throw new UsageError("this tensor has been disposed");
    const { scope } = this;
    if (scope?.isOpen === false) {
      throw new UsageError(
        `this tensor was made inside ${scope.transform}, whose trace has ended; to keep it, return it from the function${scope.transform === "jit" ? ", or put it in a public field of an argument or of a Module" : ""}`,
      );
    }
    // A stand-in that has outlasted its step follows its tensor, which may become a leaf.
    const followed = !scope && this.original ? this.original.tensor.#variable : undefined;
    return followed?.storage === this.#variable.storage ? followed : this.#variable;
  }

  /** @internal */
  set variable(variable: Variable) {
    this.#variable = variable;
  }

  /** @internal */
  get steps(): readonly ViewStep[] {
    const { layout } = this;
    return this.#steps ?? stepsOf(layout, this.#variable.storage.length);
  }

  /** @internal The shape, without pinning it. */
  get sizes(): Shape {
    return this.layout.shape;
  }

  /** @internal A view, whose `layout` is this one's after `step`. */
  viewed(layout: Layout, step: ViewStep): Tensor {
    const view = new Tensor(this.#noticed(), layout, ambient.recorder && withStep(this.steps, step));
    view.#isView = true;
    return view;
  }

  /** @internal A view of the whole storage, as one dimension. */
  storageView(): Tensor {
    const [first] = this.steps;
    const length = product(first.shape);
    return new Tensor(this.#noticed(), new Layout([length]), ambient.recorder && [{ shape: [length] }]);
  }

  /** @internal Makes this handle show what `view` does, which is one of its views. */
  show(view: Tensor): void {
    [this.#layout, this.#steps] = [view.#layout, view.#steps];
    view.dispose();
  }

  /** @internal This handle, which stood for a tensor in an earlier trace, as one of the trace in progress. */
  renewed(variable: Variable, layout: Layout, steps: readonly ViewStep[]): this {
    [this.#variable, this.#layout, this.#steps] = [variable, layout, steps];
    [this.#scope, this.#isDisposed] = [ambient.recorder?.scope, false];
    return this;
  }

  /** @internal */
  showsSameAs(other: Tensor): boolean {
    return !this.#isDisposed && this.#variable === other.#variable && this.#layout === other.#layout;
  }

  /** @internal Makes each of two handles from outside all traces what the other was. */
  exchange(other: Tensor): void {
    [this.#variable, other.#variable] = [other.#variable, this.#variable];
    [this.#layout, other.#layout] = [other.#layout, this.#layout];
    [this.#steps, other.#steps] = [other.#steps, this.#steps];
    [this.#isDisposed, other.#isDisposed] = [other.#isDisposed, this.#isDisposed];
  }

  /** @internal Another handle on the same elements. */
  alias(): Tensor {
    const alias = new Tensor(this.#noticed(), this.layout, this.#steps);
    alias.#isView = this.#isView;
    return alias;
  }

  /** @internal The same, with no history. */
  detached(): Tensor {
    return new Tensor(new Variable(this.#noticed().storage), this.layout, this.#steps);
  }

  #noticed(): Variable {
    return ambient.recorder?.variableOf(this) ?? this.variable;
  }

  /** The type of its elements. */
  get dtype(): DType {
    return this.#variable.storage.dtype;
  }

  /** Where its elements are kept. */
  get device(): Device {
    return this.#variable.storage.device;
  }

  /** The number of dimensions. */
  get ndim(): number {
    return this.#layout.shape.length;
  }

  /** The size of each dimension. Under `jit`, reading one of them pins it to its value. */
  get shape(): readonly number[] {
    const { sizes } = this;
    if (isStatic(sizes)) return sizes.slice();
    const shape: number[] = [];
    for (const [dim, size] of sizes.entries())
      Object.defineProperty(shape, dim, { get: () => pin(size), enumerable: true });
    return shape;
  }

  /** The size of each dimension, with none pinned. */
  get symShape(): SymInt[] {
    return this.sizes.map((size) => new SymInt(size));
  }

  /** The number of dimensions. */
  dim(): number {
    return this.ndim;
  }

  /** The size of one dimension, counted from the end if negative, or the whole shape. */
  size(): readonly number[];
  size(dim: number): number;
  size(dim?: number): number | readonly number[] {
    return dim === undefined ? this.shape : pin(this.symSize(dim).size);
  }

  /** The size of one dimension, which is not pinned and may depend on values. */
  symSize(dim: number): SymInt {
    return new SymInt(this.sizes[this.#checked("size", dim)]);
  }

  /** The number of elements. */
  numel(): number {
    return pin(product(this.sizes));
  }

  /** How many elements apart in memory the neighbours along one dimension lie, or along each. Under `jit` this pins them. */
  stride(): readonly number[];
  stride(dim: number): number;
  stride(dim?: number): number | readonly number[] {
    const { strides } = this.layout;
    if (dim === undefined) return strides.map(pin);
    return pin(strides[this.#checked("stride", dim)]);
  }

  /** Where in its storage the first element lies. Under `jit` this pins it. */
  storageOffset(): number {
    return pin(this.layout.offset);
  }

  #checked(method: string, dim: number): number {
    if (Number.isInteger(dim) && dim >= -this.ndim && dim < this.ndim) return dim < 0 ? dim + this.ndim : dim;
    throw new UsageRangeError(`${method}: dim ${dim} is out of range for a tensor of ${this.ndim} dimensions`);
  }

  /** Whether the elements lie next to each other in row-major order. */
  isContiguous(): boolean {
    return this.layout.isContiguous;
  }

  /** Ends this handle. Its memory is freed at once if no view or alias is left, and otherwise when they are gone. */
  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    // A trace may still need the memory, and will let go of it by itself.
    if (!ambient.recorder) this.#variable.storage.dropHandle();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.toString();
    throw new UsageTypeError(
      "a tensor is not a number: use add, sub, mul, div, gt, lt, eq and the other methods, or item() for its value",
    );
  }
}

/** A tensor that is known to hold `bool`, as a comparison's result is. It serves as any other. */
export type BoolTensor = {
  /** The value of a tensor of one element. */
  item(): boolean;
} & Tensor;

/** @internal */
export const tensorsIn = (tree: unknown): Tensor[] => leavesOf(tree).filter((leaf) => leaf instanceof Tensor);

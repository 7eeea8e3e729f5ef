// What a trace takes from outside, and so what each run of its program must be given.

import { Argument, domainOf, type Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import { stepsOf } from "../tensor/layout.js";
import type { Storage, Variable } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";

export class Inputs {
  /** The symbolic sizes and numbers. */
  readonly numbers: Argument[] = [];
  /** The call's arguments, then what was captured or read from cells. */
  readonly tensors: Tensor[] = [];
  /** By position among those, the handle that the function sees in a tensor's place, where that is another one. */
  readonly standIns = new Map<number, Tensor>();
  /** One input node for each storage, so tensors that alias share theirs. */
  readonly nodes = new Map<Storage, Node>();
  /** Variables whose `grad` the trace uses. Its program serves these very ones, and not just any of their type. */
  readonly pinned = new Set<Variable>();
  readonly #seenAsThemselves = new Set<Tensor>();

  /** `typical` has the value to tune for of each number, if that is not its present one. */
  constructor(readonly typical?: readonly number[]) {}

  /** A new symbolic number, whose present value is `value`. */
  addNumber(value: number, name = `s${this.numbers.length}`, domain = domainOf(value)): Size {
    const number = new Argument(name, value, domain, this.typical?.[this.numbers.length]);
    this.numbers.push(number);
    return number.size;
  }

  /** `standIn` is what the function sees, and `length` that of its storage. Both may have symbolic sizes. */
  addTensor(tensor: Tensor, standIn = tensor, length = tensor.variable.storage.length): void {
    const { storage } = tensor.variable;
    if (standIn === tensor) this.#seenAsThemselves.add(tensor);
    else this.standIns.set(this.tensors.length, standIn);
    this.tensors.push(tensor);
    if (this.nodes.has(storage)) return;
    const [{ shape }] = stepsOf(standIn.layout, length);
    this.nodes.set(storage, P.input({ dtype: storage.dtype, device: storage.device, shape }));
  }

  /** Adds a tensor from outside that the function has reached by itself, unless it has done so before. */
  capture(tensor: Tensor): void {
    if (!this.#seenAsThemselves.has(tensor)) this.addTensor(tensor);
  }
}

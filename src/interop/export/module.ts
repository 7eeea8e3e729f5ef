// An exported program as a module, with the original's tree of parameters and buffers.

import { noGrad } from "../../api/backward.js";
import { jit, pure } from "../../api/jit.js";
import { memoized } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { UsageError, UsageTypeError } from "../../base/errors.js";
import { isPlainObject } from "../../base/tree.js";
import { SymInt } from "../../frontend/tensor/sym-int.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { Fields } from "../../frontend/tracing/fields.js";
import { currentSession } from "../../frontend/tracing/session.js";
import { bufferRoles } from "../../nn/members.js";
import { Module } from "../../nn/module.js";
import { Parameter } from "../../nn/parameter.js";
import { Polynomial } from "../../sizes/index.js";
import { SymFloat } from "../aten/numbers.js";
import type { Saved } from "./archive.js";
import type { Program, State } from "./program.js";
import { unflatten } from "./pytree.js";

/** The module that holds the member of this dotted name, and the member's own name. Those on the way are made. */
function placeOf(root: Module, name: string): [owner: Module, key: string] {
  const keys = name.split(".");
  const owner = keys.slice(0, -1).reduce((parent, key) => {
    if (!Object.hasOwn(parent, key)) parent.addModule(key, new Module());
    const child: unknown = Reflect.get(parent, key);
    if (child instanceof Module) return child;
    throw new UsageTypeError(`${name} can't be a member of ${key}, which is no module`);
  }, root);
  return [owner, keys.at(-1) as string];
}

/** A result of the graph as a jitted function can return it. */
const returnable = (value: unknown): unknown =>
  value instanceof Polynomial ? new SymInt(value) : value instanceof SymFloat ? { float: value.tensor } : value;

/** A number that is not yet known, as in a caller's own trace, stays a `SymInt` or a 0-d tensor. */
function plain(value: unknown, isTruth: boolean): unknown {
  if (isPlainObject(value)) return currentSession() ? value.float : (value.float as Tensor).item();
  const known = value instanceof SymInt && typeof value.size === "number" ? value.size : value;
  return isTruth && typeof known === "number" ? known !== 0 : known;
}

/** A program from PyTorch, with its parameters and buffers under their names. `ExportedProgram#module` makes one. */
export class ExportedModule<Args extends unknown[] = unknown[], Result = Tensor> extends Module {
  readonly #program: Program;
  readonly #places: readonly (readonly [owner: Module, key: string] | undefined)[];
  readonly #device: Device;
  readonly #run = jit(
    pure((...leaves: unknown[]) => this.#replay(leaves)),
    { dynamic: true },
  );

  /** @internal */
  constructor(program: Program, tensors: ReadonlyMap<string, Saved>, device: Device) {
    super();
    this.#program = program;
    this.#device = device;
    const parameters = new Map<Tensor, Parameter>();
    const hold = ({ role, name }: State) => {
      const { tensor } = tensors.get(name) as Saved;
      const [owner, key] = placeOf(this, name);
      if (role === "parameter") {
        const parameter = memoized(parameters, tensor, () => new Parameter(tensor, tensor.requiresGrad));
        owner.registerParameter(key, parameter);
      } else {
        owner.registerBuffer(key, tensor.requiresGrad ? tensor.detach() : tensor);
        bufferRoles.set(Fields.of(owner).field(key), role);
      }
      return [owner, key] as const;
    };
    this.#places = program.state.map((state) => state && hold(state));
    // A strict export's graph lacks the weights that it does not read, and all but one name of a tied one.
    const read = new Set(program.state.map((state) => state?.name));
    for (const [name, { role }] of tensors) if (role !== "constant" && !read.has(name)) hold({ role, name });
    this.train(program.isTraining);
  }

  /** Takes and returns what the original did, with tuples as arrays, and dictionaries and keywords as objects. */
  override forward(...args: Args): Result {
    const { inputs, results, truths, isTraining } = this.#program;
    if (isTraining && !this.training) {
      throw new UsageError(
        "forward: the program was exported in training mode, and eval() can't take its dropout or batch statistics out; call eval() before exporting it",
      );
    }
    const leaves = this.#run(...inputs.flatten(args));
    return unflatten(
      results,
      leaves.map((leaf, i) => plain(leaf, truths[i])),
    ) as Result;
  }

  #replay(leaves: readonly unknown[]): unknown[] {
    const { graph, inputs, writes } = this.#program;
    const given = inputs.check(leaves);
    const args = this.#places.map((place) => (place ? Reflect.get(...place) : given.shift()));
    const device = args.find((arg) => arg instanceof Tensor)?.device ?? this.#device;
    return graph.run(args, { device, isAutocast: false }).flatMap((output, i) => {
      const written = writes[i];
      if (written === undefined) return [returnable(output)];
      const write = () => (args[written] as Tensor).copy_(output as Tensor);
      if (this.#places[written]) noGrad(write);
      else write();
      return [];
    });
  }

  override extraRepr(): string {
    return `forward(${this.#program.inputs})`;
  }
}

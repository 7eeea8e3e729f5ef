// Turns a plan's call into a function that hands its tensors to a routine.

import { InternalError } from "../base/errors.js";
import { counters } from "../base/metrics.js";
import type { Memory } from "../device/backend.js";
import type { Addend, Call, Epilogue, Strided } from "../device/routine.js";
import type { Stream } from "../device/stream.js";
import { mapSizes } from "../ir/attributes.js";
import type { ActionOf, BufferId, PlannedEpilogue, PlannedTensor } from "../schedule/plan.js";
import { BoundLaunch, type Operation, type RunState } from "./actions.js";
import { DECLINES_ALL, GroupByGroup, runsByGroups } from "./groups.js";
import type { LoadedPlan } from "./load.js";
import { BOUNDED, EXACT, type Numbers } from "./numbers.js";

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };

/** One of a call's tensors, as the present run has it. */
class BoundTensor implements Strided {
  readonly dtype: Strided["dtype"];
  memory!: Memory;
  offset = 0;
  readonly shape: number[];
  readonly strides: number[];
  readonly buffer: BufferId;
  readonly #values: readonly number[];
  /** Where its offset is among the values. Its shape and its strides follow. */
  readonly #first: number;

  /** `limitOf` gives the greatest bound that serves in the place of a dimension's size. */
  constructor(
    { dtype, buffer, offset, shape, strides }: PlannedTensor,
    numbers: Numbers,
    limitOf: (dim: number) => number,
  ) {
    this.dtype = dtype;
    this.shape = shape.map(() => 0);
    this.strides = shape.map(() => 0);
    this.buffer = buffer;
    this.#values = numbers.values;
    this.#first = numbers.add(offset);
    for (const [dim, size] of shape.entries()) numbers.add(size, limitOf(dim));
    for (const stride of strides) numbers.add(stride);
  }

  readSizes(): void {
    const { shape, strides } = this;
    this.offset = this.#values[this.#first];
    for (let dim = 0; dim < shape.length; dim++) {
      shape[dim] = this.#values[this.#first + 1 + dim];
      strides[dim] = this.#values[this.#first + 1 + shape.length + dim];
    }
  }
}

class BoundEpilogue extends BoundLaunch implements Epilogue {
  readonly addends: (Mutable<Addend> & { readonly buffer: BufferId; readonly lengthAt: number })[] | undefined;
  isApplied = false;
  readonly #values: readonly number[];

  constructor(planned: PlannedEpilogue, numbers: Numbers, loaded: LoadedPlan, stream: Stream) {
    super(planned, numbers, loaded, stream);
    this.#values = numbers.values;
    this.addends = planned.addends?.map((addend) => {
      return { ...addend, memory: { bytes: 0 }, length: 0, lengthAt: numbers.add(addend.length, BOUNDED) };
    });
  }

  override bind(run: RunState): void {
    super.bind(run);
    this.isApplied = false;
    for (let i = 0; this.addends && i < this.addends.length; i++) {
      const addend = this.addends[i];
      addend.memory = run.memories[addend.buffer] as Memory;
      addend.length = this.#values[addend.lengthAt];
    }
  }

  readonly runUnlessApplied = (): void => {
    if (!this.isApplied) this.run();
  };
}

export function calling(action: ActionOf<"call">, numbers: Numbers, loaded: LoadedPlan, stream: Stream): Operation {
  const { name, rows } = action;
  const backend = loaded.backends[action.results[0].buffer];
  // Later passes may have made the signature more exact than the one that was claimed.
  const byGroups = runsByGroups(backend, name) ? new GroupByGroup(action, backend, stream) : undefined;
  const routine = backend.routine(name, action) ?? (byGroups ? DECLINES_ALL : action.fallback?.(backend));
  if (!routine) throw new InternalError(`${backend.describe()} has no routine for ${name}`);
  routine.prepare?.(stream, action);
  const mostRows = Math.min(routine.maxUncountedRows ?? EXACT, BOUNDED);
  const bound = (tensor: PlannedTensor, hasRows: boolean) =>
    new BoundTensor(tensor, numbers, (dim) => (hasRows && dim === rows?.dim ? mostRows : EXACT));
  const operands = action.operands.map((tensor, i) => bound(tensor, i === 0));
  const results = action.results.map((tensor) => bound(tensor, true));
  const firstSize = numbers.values.length;
  const hasSizes = mapSizes(action.attributes, (size) => numbers.add(size)) !== action.attributes;
  const prologue = action.prologue && new BoundLaunch(action.prologue, numbers, loaded, stream);
  const epilogue = action.epilogue && new BoundEpilogue(action.epilogue, numbers, loaded, stream);
  const call: Mutable<Call> = { stream, operands, results, attributes: action.attributes, rows: undefined, epilogue };
  const tensors = [...operands, ...results];
  let [version, isEmpty] = [-1, false];

  function readSizes(): void {
    let next = firstSize;
    for (const tensor of tensors) tensor.readSizes();
    if (hasSizes) call.attributes = mapSizes(action.attributes, () => numbers.values[next++]);
    isEmpty = results.every(({ shape }) => shape.includes(0));
    call.version = version = numbers.version;
  }

  function finish(): void {
    if (epilogue) stream.enqueue(epilogue.runUnlessApplied);
  }

  return (run) => {
    const { memories, values } = run;
    if (version !== numbers.version) readSizes();
    if (isEmpty) return undefined;
    for (let i = 0; i < tensors.length; i++) tensors[i].memory = memories[tensors[i].buffer] as Memory;
    const isUncounted = rows !== undefined && values.get(rows.unknown) === undefined;
    call.rows = isUncounted ? { memory: memories[rows.buffer] as Memory, offset: rows.slot } : undefined;
    epilogue?.bind(run);
    if (byGroups && !routine.accepts?.(call)) return byGroups.run(call, run, finish);
    prologue?.bind(run);
    if (!prologue) routine.run(call);
    else if (!routine.tryWithPrologue?.(call, prologue)) {
      prologue.run();
      stream.enqueue(() => routine.run(call));
    }
    counters.kernelLaunches++;
    finish();
    return undefined;
  };
}

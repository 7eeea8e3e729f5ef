// Gives each value its buffer. The IR is pure; here a write becomes a write in place again, wherever nothing later
// needs the old value, and an input's new value is computed right into the input.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { bytesPerElement } from "../base/dtype.js";
import { is, type Node, type TensorType, type TraceParts } from "../ir/node.js";
import type { Place } from "../kernel/emit.js";
import type { Nest } from "../kernel/nest.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import type { Effects } from "./effects.js";
import type { BufferId, PlannedBuffer, PlannedCount } from "./plan.js";
import { readsOnlyWhatItWrites, type Task } from "./task.js";

export const bytesOf = (node: TensorType): S.Size => S.mul(S.product(node.shape), bytesPerElement(node.dtype));

export class Buffers {
  readonly planned: PlannedBuffer[] = [];
  readonly counts: PlannedCount[] = [];
  readonly #places = new Map<Node, Place>();
  /** The value in each input's buffer. */
  readonly #inputValues: Node[];
  /** The last task to read each value. It is `undefined` for one that outlives the program. */
  readonly #lastReaders = new Map<Node, Task | undefined>();
  readonly #finished = new Set<Task>();
  /** The nodes of the tasks before the present one. */
  readonly #computed = new Set<Node>();
  readonly #countBuffers = new Map<Device, BufferId>();
  readonly #slots: number;

  constructor(
    parts: TraceParts,
    tasks: readonly Task[],
    readonly effects: Effects,
    donated: number,
  ) {
    this.#inputValues = [...parts.inputs];
    this.#slots = tasks.flatMap((task) => task.targets).filter((target) => target.primitive === P.COUNT).length;
    for (const [i, input] of parts.inputs.entries())
      this.#put(input, this.#add({ device: input.device, bytes: 0, role: i < donated ? "donated" : "input" }));
    for (const task of tasks) for (const read of task.reads) this.#lastReaders.set(read, task);
    for (const kept of [...parts.outputs, ...parts.writes]) if (kept) this.#lastReaders.set(kept, undefined);
  }

  placeOf(node: Node): Place {
    if (is(node, P.CONSTANT) && !this.#places.has(node)) {
      this.#put(
        node,
        this.#add({
          device: node.device,
          bytes: bytesOf(node),
          role: "constant",
          contents: node.attributes.elements.stored,
        }),
      );
    }
    return this.#places.get(node) as Place;
  }

  of(node: Node): BufferId {
    return this.placeOf(node).buffer;
  }

  /** Places the targets of the next task. Gives the buffers that are new. */
  assign(task: Task): BufferId[] {
    this.#finished.add(task);
    const fresh: BufferId[] = [];
    const allocate = (device: Device, bytes: S.Size) =>
      fresh[fresh.push(this.#add({ device, bytes, role: "temporary" })) - 1];
    for (const target of task.targets) {
      if (target.primitive === P.COUNT) {
        const buffer = memoized(this.#countBuffers, target.device, () => allocate(target.device, 8 * this.#slots));
        const slot = this.counts.length;
        this.counts.push({ unknown: S.asFactor(target.primitive.size?.(target) as S.Size) as S.Unknown, buffer, slot });
        this.#put(target, buffer, slot);
      } else {
        this.#put(target, this.#reusable(task, target) ?? allocate(target.device, bytesOf(target)));
      }
    }
    for (const node of [task.node, ...task.targets]) this.#computed.add(node);
    return fresh;
  }

  /** The input that `task` may write `target` into. A write that precedes its checks goes to a temporary instead. */
  #aliasedInput(task: Task, target: Node): BufferId | undefined {
    const { effects } = this;
    const input = effects.aliases.get(target);
    if (input === undefined || !effects.canBeSkipped([task])) return undefined;
    return effects.awaitedBy(target).every((check) => this.#computed.has(check)) ? input : undefined;
  }

  /** The buffer of a dead value that `target` can be computed into, in place. */
  #reusable(task: Task, target: Node): BufferId | undefined {
    const { finishes } = task;
    if (finishes && this.#isDead(finishes) && target === task.targets.find(({ dtype }) => dtype === finishes.dtype))
      return this.of(finishes);
    const input = this.#aliasedInput(task, target);
    if (task.base && this.#isDead(task.base) && readsOnlyWhatItWrites(task.nest as Nest, task.base, target)) {
      const buffer = this.of(task.base);
      const { role } = this.planned[buffer];
      if (role === "temporary" || role === "donated" || buffer === input) return buffer;
    }
    if (input === undefined) return undefined;
    const current = this.#inputValues[input];
    const isSafe =
      !task.reads.includes(current) || (!task.base && task.nest && readsOnlyWhatItWrites(task.nest, current, target));
    return this.#isDead(current) && isSafe ? input : undefined;
  }

  #isDead(node: Node): boolean {
    const last = this.#lastReaders.get(node);
    return last ? this.#finished.has(last) : !this.#lastReaders.has(node);
  }

  #add(buffer: PlannedBuffer): BufferId {
    return this.planned.push(buffer) - 1;
  }

  #put(node: Node, buffer: BufferId, offset = 0): void {
    this.#places.set(node, { buffer, offset, dtype: node.dtype });
    if (buffer < this.#inputValues.length) this.#inputValues[buffer] = node;
  }
}

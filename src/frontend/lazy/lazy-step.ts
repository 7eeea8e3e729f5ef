// One step of `lazy`. JavaScript does not say which of the step's tensors are still in use, and computing them
// all would undo the fusion. So the step computes those that are likely to be wanted, and leaves the others *pending*:
// they keep their recipe, and are computed if they are ever used. The next step on the same path computes those at once.

import { memoized, unique } from "../../base/arrays.js";
import { BoundedMap } from "../../base/bounded-map.js";
import type { Device } from "../../base/device.js";
import { bytesPerElement } from "../../base/dtype.js";
import { UsageError } from "../../base/errors.js";
import { currentOrigin } from "../../ir/graph.js";
import { Count, estimate, HINTS, type Node, reachable } from "../../ir/node.js";
import { Rewrite } from "../../ir/rewrite.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import {
  confirmIfOverdue,
  refuseIfVoid,
  restoreIfVoid,
  unconfirmedRun,
  warnOfLostWrites,
} from "../programs/after-failure.js";
import { runRecording, traced } from "../programs/deferred.js";
import { Recording } from "../programs/recording.js";
import { type Cell, Undecided } from "../tensor/cell.js";
import { storeUpdate } from "../tensor/edits.js";
import { Layout } from "../tensor/layout.js";
import { type Step, withGradMode, withRecorder } from "../tensor/scope.js";
import type { Storage, Variable } from "../tensor/storage.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import type { Session } from "../tracing/session.js";
import { Slot } from "../tracing/watches.js";
import { keepRecorded, type Recall } from "./kept.js";

const REMEMBERED_STEPS = 1024;

/** For each path, the places among its step's storages of those that were used afterwards. */
const usedLater = new BoundedMap<number, Set<number>>(REMEMBERED_STEPS);

/** One storage with all that the user has on it. */
interface AliasGroup {
  readonly storage: Storage;
  readonly place: number;
  readonly tensors: Tensor[];
  /** The value of each variable, unless the storage is real already. */
  readonly values: Map<Variable, Node>;
}

const sizesOf = ({ shape, strides, offset }: Layout): Size[] => [...shape, ...strides, offset];

const countsIn = (sizes: readonly Size[]): Node[] =>
  sizes.flatMap(S.unknownsOf).flatMap((unknown) => (unknown instanceof Count ? unknown.node : []));

const needsOf = ({ values, tensors }: AliasGroup): Node[] => [
  ...values.values(),
  ...countsIn(tensors.flatMap((tensor) => sizesOf(tensor.recorded.layout))),
];

/** What a program must give to make a group real. */
const request = (session: Session, { values, tensors }: AliasGroup, as: Rewrite) => ({
  wholes: [...values.values()].map((node) => session.tensorOf(as.node(node))),
  sizes: tensors.map((tensor) => sizesOf(tensor.recorded.layout).map((size) => new SymInt(as.size(size)))),
});

function settleWith(tensor: Tensor, sizes: readonly number[]): void {
  const { layout } = tensor.recorded;
  const rank = layout.shape.length;
  tensor.settle(
    S.isStatic(sizesOf(layout))
      ? layout
      : new Layout(sizes.slice(0, rank), sizes.slice(rank, 2 * rank), sizes[2 * rank]),
  );
}

function fulfil({ storage, values, tensors }: AliasGroup, { wholes, sizes }: ReturnType<typeof request>): void {
  for (const [i, variable] of [...values.keys()].entries()) {
    const made = wholes[i].variable;
    if (i === 0) [storage.block, storage.length] = [made.storage.block, made.storage.length];
    variable.history ??= made.history;
  }
  for (const [i, tensor] of tensors.entries())
    settleWith(
      tensor,
      sizes[i].map(({ size }) => size as number),
    );
}

function groupsOf(session: Session, tensors: readonly Tensor[]): Map<Storage, AliasGroup> {
  const groups = new Map<Storage, AliasGroup>();
  for (const tensor of tensors) {
    const { variable } = tensor.recorded;
    const { storage } = variable;
    const group = memoized(groups, storage, () => ({ storage, place: groups.size, tensors: [], values: new Map() }));
    group.tensors.push(tensor);
    if (!storage.block) group.values.set(variable, session.values.tracked(variable));
  }
  return groups;
}

export const bytesIn = ({ length, dtype }: Storage): number => estimate(length) * bytesPerElement(dtype);

/**
 * A pending tensor keeps the inputs that it needs, so one that the step overwrites must be copied. Gives the groups
 * that it is cheaper to compute than that.
 */
function cheaperThanCopies(session: Session, pending: readonly AliasGroup[]): AliasGroup[] {
  const overwritten = [...session.inputs.nodes].filter(([storage, input]) => session.values.of(storage) !== input);
  const affected = new Set(overwritten.map(([, input]) => input));
  if (affected.size === 0) return [];
  for (const node of reachable(pending.flatMap(needsOf))) {
    if (node.operands.some((operand) => affected.has(operand)) || node.counts.some((count) => affected.has(count.node)))
      affected.add(node);
  }
  const dependents = pending.filter((group) => needsOf(group).some((node) => affected.has(node)));
  const total = (storages: Storage[]) => storages.reduce((sum, storage) => sum + bytesIn(storage), 0);
  const isFixed = dependents.every(({ storage }) => countsIn([storage.length]).length === 0);
  return isFixed && 8 * total(dependents.map(({ storage }) => storage)) < total(overwritten.map(([storage]) => storage))
    ? dependents
    : [];
}

/** Whether the step should compute a group. `needed` are the tensors that the user is about to use. */
function isLikelyWanted(
  session: Session,
  { storage, tensors, values }: AliasGroup,
  needed: readonly Tensor[],
): boolean {
  if (tensors.some((tensor) => needed.includes(tensor))) return true;
  if (values.size === 0) return countsIn(tensors.flatMap((tensor) => sizesOf(tensor.recorded.layout))).length === 0;
  return !session.values.consumed.has(storage) || storage.length === 1;
}

/** Takes out of the journal the writes that need no recipe: the step's tensors outlive it, and can be stored as they are. */
function takeDirectWrites({ journal }: Session): [Cell<unknown>, unknown][] {
  const writes = [...journal.save()].filter(
    ([cell, value]) => value instanceof Tensor || (cell instanceof Slot && !(value instanceof Undecided)),
  );
  journal.watches.close();
  for (const [cell] of writes) journal.writes.delete(cell);
  return writes;
}

function storeWrites(
  writes: readonly [Cell<unknown>, unknown][],
  computed: readonly AliasGroup[],
  devices: readonly Device[],
): void {
  const unconfirmed = unconfirmedRun(devices);
  for (const [cell, value] of writes) {
    const [owner, key] = cell instanceof Slot ? [cell.watch.owner, cell.key] : [cell, "value"];
    if (unconfirmed) restoreIfVoid(unconfirmed, owner, key, value);
    storeUpdate(owner, key, value);
  }
  if (!unconfirmed) return;
  const stored = new Set(writes.map(([, value]) => value));
  const kept = computed.filter(
    ({ tensors, values }) => values.size > 0 && tensors.some((tensor) => stored.has(tensor)),
  );
  refuseIfVoid(
    unconfirmed,
    kept.map(({ storage }) => storage),
  );
}

/** What an ended step keeps, to compute its pending tensors from. */
interface Remains {
  readonly pending: Map<Storage, AliasGroup>;
  readonly recall: Recall;
  /** The entry of `usedLater` for the step's path. */
  readonly usedLater: Set<number>;
}

export class LazyStep implements Step {
  /** A hash of the operators called so far. */
  path = 1;
  /** The tensors and sizes that the user's code may have in hand. */
  readonly visible = new Set<object>();
  #remains: Remains | undefined;
  #failure: Error | undefined;

  /** Without `isToldOfResults` nothing says which tensors an operator returns, so all that it makes count as visible. */
  constructor(readonly isToldOfResults: boolean) {}

  noteMade(made: object): void {
    if (!this.isToldOfResults || !currentOrigin()) this.visible.add(made);
  }

  /** Runs what `session` has recorded. The user now needs `wanted`. */
  finish(session: Session, wanted: readonly Tensor[]): void {
    const { scope } = session;
    const visible = [...this.visible];
    this.visible.clear();
    const sizes = visible.flatMap((item) => (item instanceof SymInt ? [item.size] : []));
    const held = visible.filter((item): item is Tensor => item instanceof Tensor && !item.original);
    const writes = takeDirectWrites(session);
    const stored = writes.flatMap(([, value]) => (value instanceof Tensor ? value : []));
    const needed = [...wanted, ...stored].filter((tensor) => tensor.scope === scope);
    const groups = [...groupsOf(session, unique([...held, ...needed])).values()];

    const learned = usedLater.get(this.path) ?? usedLater.set(this.path, new Set());
    const unlikely = groups.filter((group) => !learned.has(group.place) && !isLikelyWanted(session, group, needed));
    const cheap = new Set(cheaperThanCopies(session, unlikely));
    const pending = new Map(unlikely.flatMap((group) => (cheap.has(group) ? [] : [[group.storage, group]])));
    const computed = groups.filter(({ storage }) => !pending.has(storage));
    const recall = keepRecorded(session, [...[...pending.values()].flatMap(needsOf), ...countsIn(sizes)]);
    const requests = computed.map((group) => request(session, group, new Rewrite()));
    const recording = new Recording(session, requests);

    scope.isOpen = false;
    this.#remains = { pending, recall, usedLater: learned };
    const devices = writes.length > 0 ? unique(recording.trace.roots.map(({ device }) => device)) : [];
    let answers: typeof requests;
    try {
      confirmIfOverdue(devices);
      answers = withRecorder(undefined, () => runRecording(session, recording)) as typeof requests;
    } catch (error) {
      this.#failure = error as Error;
      throw writes.length > 0 ? warnOfLostWrites(error) : error;
    }
    for (const [i, group] of computed.entries()) fulfil(group, answers[i]);
    storeWrites(writes, computed, devices);
  }

  settle(tensor: Tensor): void {
    const { pending, usedLater } = this.#remains as Remains;
    const { variable, layout } = tensor.recorded;
    const group = pending.get(variable.storage);
    if (group) {
      usedLater.add(group.place);
      const answer = this.#compute(needsOf(group), (later, as) => request(later, group, as));
      fulfil(group, answer);
      pending.delete(group.storage);
    }
    if (tensor.recorded.isSettled) return;
    const cause = this.#failure;
    if (variable.storage.block) {
      const sizes = sizesOf(layout).map((size) => this.resolve(size));
      settleWith(tensor, sizes);
    } else if (cause)
      throw new UsageError(`lazy: the step that was to compute this tensor failed: ${cause.message}`, { cause });
  }

  resolve(size: Size): number {
    const counts = countsIn([size]);
    if (counts.length === 0) return S.evaluate(size, HINTS);
    return this.#compute(counts, (_, as) => new SymInt(as.size(size))).size as number;
  }

  /** Runs a program of its own, in which `ask` can use the step's `nodes`. */
  #compute<T>(nodes: readonly Node[], ask: (later: Session, as: Rewrite) => T): T {
    const { recall } = this.#remains as Remains;
    return withRecorder(undefined, () =>
      withGradMode(true, () => traced("lazy", (later) => ask(later, recall(later, nodes)))),
    );
  }
}

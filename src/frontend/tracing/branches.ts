// Carries what the branches of a `cond` write to cells out of them, and refuses the effects that can't be carried.

import { unique } from "../../base/arrays.js";
import { type Container, itemsIn } from "../../base/containers.js";
import { UsageError } from "../../base/errors.js";
import { peek } from "../../base/observed.js";
import { ABSENT } from "../../base/places.js";
import { checkNesting, isCollection, leavesOf, mapItems } from "../../base/tree.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import * as S from "../../sizes/index.js";
import { type Cell, Undecided } from "../tensor/cell.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import { Contents, type Writes } from "./journal.js";
import type { Session } from "./session.js";
import { type OuterWrite, outerWritesOf } from "./source-text.js";
import { hasFields, Slot } from "./watches.js";

/** What a branch leaves in a cell that the trace has not written. */
export const UNCHANGED = Symbol("unchanged");

export const isWhole = (value: unknown): value is SymInt => value instanceof SymInt && !P.isRealArgument(value.size);

/**
 * What a cell holds after a `cond` whose branches left different things in it. The host learns which branch ran, so each
 * run can set the cell either way. The rest of the trace can read it only if one value serves for both.
 */
export class Choice extends Undecided {
  constructor(
    /** A 0-d bool. */
    readonly flag: Node,
    readonly ifTrue: unknown,
    readonly ifFalse: unknown,
  ) {
    super();
  }

  /** The flag as a size, 0 or 1. */
  get size(): S.Size {
    return P.sizeOf(P.cast(this.flag, "int64"), 1);
  }

  merged(cell: Cell<unknown>, session: Session): unknown {
    const [a, b] = [this.ifTrue, this.ifFalse].map((side) =>
      side === UNCHANGED ? session.journal.found(cell) : side instanceof Choice ? side.merged(cell, session) : side,
    );
    if (Object.is(a, b)) return a;
    if (isWhole(a) && isWhole(b)) return new SymInt(S.select(this.size, a.size, b.size));
    if (a instanceof Tensor && b instanceof Tensor && a.dtype === b.dtype && a.device === b.device) {
      const [x, y] = [session.read(a), session.read(b)];
      const agree = (size: S.Size, dim: number) => {
        const equal = S.eq(size, y.shape[dim]);
        return !P.dependsOnValues(equal) && session.assumptions.decide(equal);
      };
      if (a.ndim === b.ndim && x.shape.every(agree))
        return session.tensorOf(P.where(P.broadcast(P.transfer(this.flag, x.device), x.shape), x, y));
    }
    throw new UsageError(
      `cond: ${cell.name} is read after branches that leave different things in it; read it inside them, or in a later call`,
    );
  }
}

/** The state at the start of a body. */
export interface BodyStart {
  readonly writes: Writes;
  /** The objects in those that no watch follows, since the trace made them, with their keys and values. */
  readonly unwatched: ReadonlyMap<object, readonly unknown[]>;
  /** What the maps, sets and typed arrays in fields hold. */
  readonly contents: ReadonlyMap<Cell<unknown>, Contents>;
}

const contentsOf = (object: object): unknown[] => Object.keys(object).flatMap((key) => [key, peek(object, key)]);

export function startOfBody({ journal }: Session): BodyStart {
  const writes = journal.save();
  const unwatched = new Map<object, unknown[]>();
  const parts = new Set(writes.values());
  for (const part of parts) {
    if (!hasFields(part) || journal.watches.of(part)) continue;
    const contents = contentsOf(part);
    unwatched.set(part, contents);
    for (const item of contents) parts.add(item);
  }
  const contents = new Map([...journal.contents.keys()].map((cell) => [cell, new Contents(itemsOf(cell))]));
  return { writes, unwatched, contents };
}

const itemsOf = ({ value }: Cell<unknown>): unknown[] => itemsIn(value as Container);

/** The library's own state, which users assign to as to a field. */
const CELL_FIELDS = ["grad", "lr"];

/**
 * A body's JavaScript runs once, while it is traced, however often the program runs that body. So it may change only
 * what the trace follows. `code` is the body, and `written` are the cells that it changed.
 */
function unfollowedWrite({ journal }: Session, code: object, start: BodyStart, written: readonly Cell<unknown>[]) {
  for (const [cell, found] of journal.contents)
    if (!(start.contents.get(cell) ?? found).are(itemsOf(cell))) return cell.name;
  // The text does not say which object a path leads to, so it may be any that the trace follows.
  const slots = written.filter((cell) => cell instanceof Slot);
  const isFollowedField = ({ field }: OuterWrite) =>
    field !== undefined && (CELL_FIELDS.includes(field) || journal.watches.all.some((watch) => watch.hasField(field)));
  // A setter or a method of an instance may have written any of them, and one of an array only its own.
  const mayHaveWritten = ({ path, member }: OuterWrite, { key, watch }: Slot) =>
    member === undefined ||
    path.split(".").includes(key, 1) ||
    journal.watches.all.some(({ owner }) => member in owner && (owner === watch.owner || !Array.isArray(owner)));
  const mayBeFollowed = (write: OuterWrite) =>
    write.isToObject && (isFollowedField(write) || slots.some((slot) => mayHaveWritten(write, slot)));
  return outerWritesOf(code).find((write) => !mayBeFollowed(write))?.path;
}

/** What one body left in the cells that it changed. */
export class BodyWrites {
  /** The values in there that exist only inside the body, which must give them as results. */
  readonly outputs: Node[] = [];
  readonly #makers = new Map<Cell<unknown>, () => unknown>();
  readonly #known = new Map<object, () => unknown>();
  #results: readonly Node[] = [];

  /** Call this at the end of the body `code`, whose writes it takes back. */
  constructor(
    readonly session: Session,
    code: object,
    start: BodyStart,
  ) {
    const { writes: before, unwatched } = start;
    for (const [object, contents] of unwatched) {
      const now = contentsOf(object);
      if (now.length === contents.length && now.every((item, i) => Object.is(item, contents[i]))) continue;
      throw new UsageError(
        `${session.scope.transform}: it can't change an array or an object that this call has just put in a field; assign a changed copy to the field instead`,
      );
    }
    const after = session.journal.save();
    for (const cell of new Set([...before.keys(), ...after.keys()]))
      if (!Object.is(valueIn(before, cell), valueIn(after, cell)))
        this.#makers.set(cell, this.#carry(valueIn(after, cell), 0));
    session.journal.restore(before);
    const unfollowed = unfollowedWrite(session, code, start, this.cells);
    if (unfollowed)
      throw new UsageError(
        `${session.scope.transform}: it can't change ${unfollowed}, which no program follows; return the value, or keep it in a public field of an argument or of a Module`,
      );
  }

  get cells(): Cell<unknown>[] {
    return [...this.#makers.keys()];
  }

  /** The writes, given what `outputs` have become outside. */
  outside(results: readonly Node[]): Writes {
    this.#results = results;
    return new Map([...this.#makers].map(([cell, make]) => [cell, make()]));
  }

  #output(node: Node): () => Node {
    const at = this.outputs.push(node) - 1;
    return () => this.#results[at];
  }

  /** How to make `value` outside, once however often it is asked. */
  #carry(value: unknown, depth: number): () => unknown {
    if (typeof value !== "object" || value === null) return () => value;
    checkNesting(depth);
    if (!this.#known.has(value)) {
      const make = this.#maker(value, (item) => this.#carry(item, depth + 1));
      let made: unknown;
      this.#known.set(value, () => (made ??= make()));
    }
    return this.#known.get(value) as () => unknown;
  }

  #maker(value: object, carry: (item: unknown) => () => unknown): () => unknown {
    const { session } = this;
    const isInside = (leaf: unknown) => leaf instanceof Tensor && leaf.scope === session.scope;
    if (value instanceof Tensor && isInside(value)) {
      const [result, { order }] = [this.#output(session.read(value)), value.layout];
      return () => session.tensorInOrder(result(), order);
    }
    if (value instanceof SymInt && P.dependsOnValues(value.size)) {
      const result = this.#output(P.scalar(value.size, "int64", "cpu"));
      return () => new SymInt(P.sizeOf(result()));
    }
    if (value instanceof Choice) {
      const [flag, ifTrue, ifFalse] = [this.#output(value.flag), carry(value.ifTrue), carry(value.ifFalse)];
      return () => new Choice(flag(), ifTrue(), ifFalse());
    }
    if (!isCollection(value) || session.journal.watches.of(value) || !leavesOf(value).some(isInside))
      return () => value;
    const items = mapItems(value, carry);
    return () => mapItems(items, (make) => (make as () => unknown)());
  }
}

const valueIn = (writes: Writes, cell: Cell<unknown>): unknown => (writes.has(cell) ? writes.get(cell) : UNCHANGED);

/** Leaves in each cell what the branch that `flag` picks has written there. */
export function joinWrites(session: Session, flag: Node, ifTrue: Writes, ifFalse: Writes): void {
  const cells = session.journal.save();
  let holds: boolean | undefined;
  function join(cell: Cell<unknown>, a: unknown, b: unknown): unknown {
    if (Object.is(a, b)) return a;
    if (session.isMapped) return furthest(session, cell, a, b);
    if (!session.options.evaluate) return choice(cell, flag, a, b);
    // This trace is for one call, whose values can be read.
    holds ??= session.elementsOf(flag, "a condition")[0] !== 0;
    return holds ? a : b;
  }
  for (const cell of unique([...ifTrue.keys(), ...ifFalse.keys()])) {
    const [a, b] = [ifTrue, ifFalse].map((writes) => (writes.has(cell) ? writes.get(cell) : valueIn(cells, cell)));
    const value = join(cell, a, b);
    if (value === UNCHANGED) cells.delete(cell);
    else cells.set(cell, value);
  }
  session.journal.restore(cells);
}

/** Nothing would tell the trace if the function went on to ask for an object's keys, so those must be known. */
function choice(cell: Cell<unknown>, flag: Node, a: unknown, b: unknown): Choice {
  const exists = (side: unknown) => (side === UNCHANGED && cell instanceof Slot ? cell.value : side) !== ABSENT;
  if (exists(a) === exists(b)) return new Choice(flag, a, b);
  throw new UsageError(
    `cond: only one branch leaves ${JSON.stringify(cell.name)} among the keys of an object or an array; add or remove it outside the cond`,
  );
}

/** Examples may take different branches. A count of random draws can move past those of both. */
function furthest(session: Session, cell: Cell<unknown>, ...sides: unknown[]): SymInt {
  const [a, b] = sides.map((side) => (side === UNCHANGED ? session.journal.found(cell) : side));
  if (!(cell instanceof Slot) && isWhole(a) && isWhole(b)) return new SymInt(S.max(a.size, b.size));
  throw new UsageError(
    `cond: under vmap its branches can't leave different things in ${cell.name}; return them instead`,
  );
}

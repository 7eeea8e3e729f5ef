// What a cell holds after a `cond` whose branches left different things in it. The host learns which branch ran, so each
// run can set the cell either way. The rest of the trace can read it only if one value serves for both.

import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import * as S from "../../sizes/index.js";
import { type Cell, Undecided } from "../tensor/cell.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import type { Session } from "./session.js";

/** What a branch leaves in a cell that the trace has not written. */
export const UNCHANGED = Symbol("unchanged");

export const isWhole = (value: unknown): value is SymInt => value instanceof SymInt && !P.isRealArgument(value.size);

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
    throw new Error(
      `cond: ${cell.name} is read after branches that leave different things in it; read it inside them, or in a later call`,
    );
  }
}

// Asynchronous calls take turns, and each does what it would have done when it was made, after those before it.
// A call finds its program at once, unless an earlier one has yet to change the state that selects it.

import { unique } from "../../base/arrays.js";
import { UsageError } from "../../base/errors.js";
import { checkNesting, isCollection } from "../../base/tree.js";
import { EditLog, unnoted } from "../tensor/edits.js";
import { ambient, withCasting, withGradMode } from "../tensor/scope.js";
import { Lease } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";
import { hasFields } from "../tracing/watches.js";

/** Calls `body` in the state that a call was made in. */
export type AsMade = <T>(body: () => T) => T;

export interface Job<T> {
  /** What it reads besides its arguments. */
  readonly tensors: readonly Tensor[];
  /** The objects whose fields it uses, where those are known. */
  readonly objects?: readonly object[];
  /** Whether it may change more than the elements of tensors when it ends. */
  readonly changesState: boolean;
  /** Starts in the state that the call was made in, and leaves that at its first `await`. */
  run(asMade: AsMade): T | Promise<T>;
}

let lastTurn: Promise<unknown> = Promise.resolve();
let unfinished = 0;
/** Those of them that may still change state. */
const unsettled = new Set<object>();

function partsOf(tree: unknown, depth = 0): unknown[] {
  checkNesting(depth);
  return isCollection(tree) ? [tree, ...Object.values(tree).flatMap((item) => partsOf(item, depth + 1))] : [tree];
}

/**
 * Runs the job that `plan` makes for a call with `args`, once all earlier calls have settled. With `planMayRun`, making
 * the job may run the call, and so waits for those too.
 */
export async function inTurn<T>(
  args: readonly unknown[],
  plan: (isLate: boolean) => Job<T>,
  planMayRun = false,
): Promise<T> {
  if (ambient.recorder)
    throw new UsageError(
      `an async call can't be made inside ${ambient.recorder.scope.transform}; call the function itself`,
    );
  const { isGradEnabled, casting } = ambient;
  const parts = unnoted(() => unique(args.flatMap((arg) => partsOf(arg))));
  const given = parts.filter((part) => part instanceof Tensor);
  const early = (planMayRun ? unfinished : unsettled.size) === 0 ? plan(false) : undefined;
  const held = unfinished > 0 ? new Hold([...given, ...(early?.tensors ?? [])]) : undefined;
  const log = new EditLog(hasFields);
  log.follow([...parts, ...(early?.objects ?? [])]);
  const asMade: AsMade = (body) =>
    log.rewound(() =>
      withCasting(casting, () => withGradMode(isGradEnabled, () => (held ? held.restored(body) : body()))),
    );
  const start = async () =>
    asMade(() => {
      held?.reservations.release();
      const job = early ?? plan(true);
      log.follow(job.objects ?? []);
      if (!job.changesState) unsettled.delete(log);
      return job.run(asMade);
    });

  if (early?.changesState !== false) unsettled.add(log);
  const turn = (unfinished++ > 0 ? lastTurn.then(start) : start()).finally(() => {
    unfinished--;
    unsettled.delete(log);
    log.close();
    held?.end();
  });
  lastTurn = turn.catch(() => {});
  return turn;
}

/** Keeps the tensors of a call that waits from being changed or freed. */
class Hold {
  /** Release these when the turn has come. */
  readonly reservations: Lease;
  readonly #pairs: (readonly [given: Tensor, kept: Tensor])[];

  constructor(tensors: readonly Tensor[]) {
    this.#pairs = unique(tensors).map((tensor) => [tensor, tensor.alias()]);
    this.reservations = Lease.all(this.#pairs.map(([, kept]) => kept.variable.storage.reserve()));
  }

  /** Calls `body` while each handle shows what it did. */
  restored<T>(body: () => T): T {
    const changed = this.#pairs.filter(([given, kept]) => !given.showsSameAs(kept));
    for (const [given, kept] of changed) given.exchange(kept);
    try {
      return body();
    } finally {
      for (const [given, kept] of changed) given.exchange(kept);
    }
  }

  end(): void {
    for (const [, kept] of this.#pairs) kept.dispose();
  }
}

// A kernel reports a failed check by its site's number alone. Each run of a program takes a range of numbers, and is
// remembered until its device has been asked, so that the error can name the operator, the line and the sizes.

import { memoized } from "../base/arrays.js";
import type { ErrorCode } from "../base/errors.js";
import { withUsersFrames } from "../base/location.js";
import { type Bindings, formatMessage, type Message } from "../sizes/index.js";
import type { Backend, Failure } from "./backend.js";

/** A check on values or sizes that failed while a program ran. */
export class CheckError extends Error {
  readonly code: ErrorCode = "FULMEN_CHECK";

  constructor(message: string) {
    super(message);
    withUsersFrames(this);
  }
}

/** The check sites of one run. */
export interface SiteRange {
  readonly firstSite: number;
  readonly sites: readonly Message[];
  readonly bindings: Bindings;
  /** Whether the run may launch more kernels. */
  isOpen: boolean;
  /** Whether it, or an earlier run, has turned out to fail a check, so that its writes in place were skipped. */
  readonly verdict: { isVoid: boolean };
  /** What to add to its error. */
  annotate: ((error: CheckError) => void) | undefined;
  /** How to take back what the host has stored between this run and the next, by owner and key. */
  undo: Map<object, Map<string, () => void>> | undefined;
  /** The share of `MOST_UNDOS` that those take. */
  weight: number;
}

/** A loop that never reads a value waits for its device once in this many checked runs, or counts to take back. */
const MOST_RANGES = 8192;
const MOST_UNDOS = 2 ** 18;
/** An undo keeps its owner alive. So it waits once in this many new owners that may hold tensors, too. */
const MOST_HOLDERS = 16;

/** The runs of one stream whose checks a device has yet to be asked about. */
export class PendingChecks {
  readonly #ranges = new Map<Backend, SiteRange[]>();
  readonly #holders = new WeakSet<object>();
  #nextSite = 0;
  #undos = 0;

  get nextSite(): number {
    return this.#nextSite;
  }

  /** Numbers the `sites` of a run that starts on `backends`. The run closes the range when it ends. */
  open(backends: readonly Backend[], sites: readonly Message[], bindings: Bindings): SiteRange {
    const range = {
      firstSite: this.#nextSite,
      sites,
      bindings,
      isOpen: true,
      verdict: { isVoid: false },
      annotate: undefined,
      undo: undefined,
      weight: 0,
    };
    this.#nextSite += sites.length;
    for (const backend of backends) memoized(this.#ranges, backend, () => []).push(range);
    return range;
  }

  arePending(backend: Backend): boolean {
    return (this.#ranges.get(backend)?.length ?? 0) > 0;
  }

  /** Whether so much is remembered that `backend` must be asked before the next run. */
  areOverdue(backend: Backend): boolean {
    return (this.#ranges.get(backend)?.length ?? 0) >= MOST_RANGES || this.#undos >= MOST_UNDOS;
  }

  /** The last run whose checks a device with a queue has yet to be asked about. */
  latestOn(backend: Backend): SiteRange | undefined {
    return backend.synchronous ? undefined : this.#ranges.get(backend)?.at(-1);
  }

  /** Has `undo` called if `range` turns out to be void. Only the first for each field counts. */
  undoIfVoid(range: SiteRange, owner: object, key: string, undo: () => void, holdsTensors = false): void {
    range.undo ??= new Map();
    const own = memoized(range.undo, owner, () => new Map<string, () => void>());
    if (own.has(key)) return;
    own.set(key, undo);
    const isNewHolder = holdsTensors && !this.#holders.has(owner) && this.#holders.add(owner);
    const weight = isNewHolder ? MOST_UNDOS / MOST_HOLDERS : 1;
    range.weight += weight;
    this.#undos += weight;
  }

  /** Takes `backend`'s answer about the sites below `end`, and throws if that is a failure. */
  settle(backend: Backend, failure: Failure | undefined, end = Infinity): void {
    const ranges = this.#ranges.get(backend) as SiteRange[];
    const at = failure ? ranges.findLastIndex(({ firstSite }) => firstSite <= failure.site) : -1;
    const skipped = at < 0 ? undefined : ranges.slice(at);
    let kept = 0;
    for (const range of ranges) {
      if (range.isOpen || (!failure && range.firstSite >= end)) ranges[kept++] = range;
      else this.#undos -= range.weight;
    }
    ranges.length = kept;
    if (!failure || !skipped) return;
    for (const { undo, verdict } of skipped.toReversed()) {
      verdict.isVoid = true;
      for (const own of undo?.values() ?? []) for (const takeBack of own.values()) takeBack();
    }
    const [{ sites, firstSite, bindings, annotate }] = skipped;
    const message = formatMessage(sites[failure.site - firstSite], bindings);
    const error = new CheckError(message.replace("{}", String(failure.witness)));
    annotate?.(error);
    throw error;
  }
}

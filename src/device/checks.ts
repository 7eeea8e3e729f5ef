// A kernel reports a failed check by its site's number alone. Each run of a program takes a range of numbers, and is
// remembered until its device has been asked, so that the error can name the operator, the line and the sizes.

import { memoized } from "../base/arrays.js";
import { withUsersFrames } from "../base/location.js";
import { type Bindings, formatMessage, type Message } from "../sizes/index.js";
import type { Backend, Failure } from "./backend.js";

/** A check on values or sizes that failed while a program ran. */
export class CheckError extends Error {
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
  /** How to take back what the host has counted between this run and the next, for each owner of a count. */
  undo: Map<object, () => void> | undefined;
}

/** A loop that never reads a value waits for its device once in this many checked runs, or counts to take back. */
const MOST_RANGES = 8192;
const MOST_UNDOS = 2 ** 18;

/** The runs of one stream whose checks a device has yet to be asked about. */
export class PendingChecks {
  readonly #ranges = new Map<Backend, SiteRange[]>();
  #nextSite = 0;
  #undos = 0;

  get nextSite(): number {
    return this.#nextSite;
  }

  /** Numbers the `sites` of a run that starts on `backends`. The run closes the range when it ends. */
  open(backends: readonly Backend[], sites: readonly Message[], bindings: Bindings): SiteRange {
    const range = { firstSite: this.#nextSite, sites, bindings, isOpen: true, undo: undefined };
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

  /** Has `undo` called if `backend` turns out to have skipped the writes queued now, since a check had failed. */
  undoIfSkipped(backend: Backend, owner: object, undo: () => void): void {
    const range = backend.synchronous ? undefined : this.#ranges.get(backend)?.at(-1);
    if (!range || range.undo?.has(owner)) return;
    range.undo = (range.undo ?? new Map()).set(owner, undo);
    this.#undos++;
  }

  /** Takes `backend`'s answer about the sites below `end`, and throws if that is a failure. */
  settle(backend: Backend, failure: Failure | undefined, end = Infinity): void {
    const ranges = this.#ranges.get(backend) as SiteRange[];
    const at = failure ? ranges.findLastIndex(({ firstSite }) => firstSite <= failure.site) : -1;
    const skipped = at < 0 ? undefined : ranges.slice(at);
    let kept = 0;
    for (const range of ranges) {
      if (range.isOpen || (!failure && range.firstSite >= end)) ranges[kept++] = range;
      else this.#undos -= range.undo?.size ?? 0;
    }
    ranges.length = kept;
    if (!failure || !skipped) return;
    for (const { undo } of skipped.toReversed()) for (const takeBack of undo?.values() ?? []) takeBack();
    const [{ sites, firstSite, bindings }] = skipped;
    const message = formatMessage(sites[failure.site - firstSite], bindings);
    throw new CheckError(message.replace("{}", String(failure.witness)));
  }
}

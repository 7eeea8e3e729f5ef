// Times a few schedules for a hot kernel, and keeps the choice on disk. The trials are the program's own launches, each
// made once by one of the candidates, so nothing runs twice. All candidates must give the same bits.

import { range } from "../base/arrays.js";
import { environmentChoice } from "../base/environment.js";
import { noteWait } from "../base/metrics.js";
import { cacheKey, findCached, storeCached } from "../host/disk-cache.js";
import type { Backend, Launch, Launcher } from "./backend.js";

export interface Tunable<Schedule> {
  readonly backend: Pick<Backend, "describe" | "synchronize" | "synchronous">;
  /** A rough speed of the device, by which a kernel's time is reckoned without a clock. */
  readonly stepsPerMillisecond: number;
  /** The kernel's code as it is, and the other schedules to try. */
  candidates(): { readonly source: string; readonly others: readonly Schedule[] };
  /** Starts the compiler. What it gives is asked until it has the launchers. */
  compile(schedules: readonly Schedule[]): () => Launcher[] | undefined;
}

/** In milliseconds of a kernel's launches. To compile the candidates costs a fraction of what has been spent by then. */
export const [RECALLED_AFTER, TUNED_AFTER] = [50, 2000];
/** A smaller launch is too short to time. */
const FEWEST_STEPS = 2 ** 18;
const ROUNDS = 9;
/** A candidate must beat the usual schedule by more than noise. */
const MARGIN = 0.95;

const stepsOf = ({ rows, steps }: Launch): number => rows * Math.max(1, steps);

export const isLarge = (launch: Launch): boolean => stepsOf(launch) >= FEWEST_STEPS;

export class Tuner<Schedule> {
  readonly #tunable: Tunable<Schedule>;
  readonly #search: Generator<Launcher, Launcher>;
  #launcher: Launcher;
  #isDone = environmentChoice("FULMEN_TUNE", ["on", "off"]) === "off";
  #milliseconds = 0;

  constructor(usual: Launcher, tunable: Tunable<Schedule>) {
    this.#launcher = usual;
    this.#tunable = tunable;
    this.#search = this.#choose(usual);
  }

  /** For launches that are large. A stream that may not block takes no part in the search. */
  launch(launch: Launch): void {
    let launcher = this.#launcher;
    if (!this.#isDone && launch.stream.mayBlock) {
      this.#milliseconds += stepsOf(launch) / this.#tunable.stepsPerMillisecond;
      // If the search throws, it is over, and the usual schedule stays.
      this.#isDone = true;
      const { value, done } = this.#search.next();
      [launcher, this.#isDone] = [value, Boolean(done)];
      if (done) this.#launcher = value;
    }
    launcher(launch);
  }

  /** Yields the launcher for each launch, until it can return the best. */
  *#choose(usual: Launcher): Generator<Launcher, Launcher> {
    while (this.#milliseconds < RECALLED_AFTER) yield usual;
    const { source, others } = this.#tunable.candidates();
    if (others.length === 0) return usual;
    const key = cacheKey("schedule", this.#tunable.backend.describe(), source, JSON.stringify(others));
    const [recalled] = findCached(key)?.bytes ?? [];
    if (recalled !== undefined)
      return recalled === 0 ? usual : (yield* this.#compiled([others[recalled - 1]], usual))[0];

    while (this.#milliseconds < TUNED_AFTER) yield usual;
    const launchers = [usual, ...(yield* this.#compiled(others, usual))];
    // Other work on the machine only ever adds time, so the least counts.
    const times = launchers.map(() => Infinity);
    // The order turns, since a program may launch the kernel in several places, with other data in the caches.
    for (const round of range(ROUNDS)) {
      for (const i of launchers.map((_, turn) => (round + turn) % launchers.length))
        yield (launch) => {
          times[i] = Math.min(times[i], this.#timed(launchers[i], launch));
        };
    }
    const scores = times.map((time, i) => time * (i === 0 ? MARGIN : 1));
    const best = scores.indexOf(Math.min(...scores));
    storeCached([key], Uint8Array.of(best));
    return launchers[best];
  }

  *#compiled(schedules: readonly Schedule[], meanwhile: Launcher): Generator<Launcher, Launcher[]> {
    const poll = this.#tunable.compile(schedules);
    for (let launchers = poll(); ; launchers = poll()) {
      if (launchers) return launchers;
      yield meanwhile;
    }
  }

  /** The milliseconds of a step. */
  #timed(launcher: Launcher, launch: Launch): number {
    const { backend } = this.#tunable;
    const asked = performance.now();
    backend.synchronize();
    const start = performance.now();
    launcher(launch);
    backend.synchronize();
    const end = performance.now();
    if (!backend.synchronous) noteWait(end - asked);
    return (end - start) / stepsOf(launch);
  }
}

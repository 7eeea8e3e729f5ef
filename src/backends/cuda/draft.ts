// A hand-written file, compiled in a fraction of the usual time. It gives the same results more slowly, and is launched
// while another thread compiles the file in earnest.

import type { Gpu } from "./gpu.js";

/** After so long in a draft's kernels, waiting for the compiler is likely to be quicker. */
const BUDGET_MILLISECONDS = 100;

export class Draft<Entry> {
  readonly #gpu: Pick<Gpu, "synchronize">;
  #millisecondsLeft = BUDGET_MILLISECONDS;

  constructor(
    gpu: Pick<Gpu, "synchronize">,
    readonly entryNamed: (name: string) => Entry,
    readonly isReplaced: () => boolean,
  ) {
    this.#gpu = gpu;
  }

  get serves(): boolean {
    return this.#millisecondsLeft > 0 && !this.isReplaced();
  }

  /** Waits for what `launch` queues. Otherwise the host would run ahead, and queue much slow work in a short time. */
  run(launch: () => void): void {
    this.#gpu.synchronize();
    const start = performance.now();
    launch();
    this.#gpu.synchronize();
    this.#millisecondsLeft -= performance.now() - start;
  }
}

import { SingleBar } from "cli-progress";
import "../base/disposal.js";
import { formatBytes } from "../inspect/units.js";
import type { Progress } from "./repository.js";

/** Shows on standard error how far each file has come. Where that is no terminal, it writes a line now and then. */
export class ProgressBar implements Disposable {
  #task: string | undefined;
  readonly #bar = new SingleBar({
    format: "{task} {bar} {percentage}% of {size}, {eta_formatted} left",
    barsize: 20,
    etaBuffer: 1000,
    clearOnComplete: true,
    noTTYOutput: true,
    // Otherwise it turns the terminal's wrapping off, and Ctrl-C leaves it so.
    linewrap: true,
  });

  readonly show = ({ downloading, loadedBytes, totalBytes }: Progress): void => {
    const task = downloading ?? "loading";
    if (task !== this.#task) {
      this.#bar.stop();
      // A small file comes in one piece.
      if (loadedBytes < totalBytes) this.#bar.start(totalBytes, loadedBytes, { task, size: formatBytes(totalBytes) });
    } else this.#bar.update(loadedBytes);
    this.#task = task;
  };

  [Symbol.dispose](): void {
    this.#bar.stop();
  }
}

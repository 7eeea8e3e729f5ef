import { availableParallelism } from "node:os";
import { environmentChoice } from "../../base/environment.js";
import type { Backend } from "../../device/backend.js";
import type { HostHeap } from "../../device/memory/host.js";
import { CompilerError, systemToolchain } from "../../host/toolchain.js";
import { NativeBackend } from "../c/backend.js";
import { JsBackend } from "../js/backend.js";
import { TieredBackend } from "./tiered.js";

/** The CPU under Node.js: the backend that `FULMEN_CPU` asks for, and the number of threads it may use. */
export class Cpu {
  readonly #heap: HostHeap;
  #backend: Backend | undefined;
  #native: NativeBackend | undefined;
  #threads = availableParallelism();

  constructor(heap: HostHeap) {
    this.#heap = heap;
  }

  get backend(): Backend {
    this.#backend ??= this.#open();
    return this.#backend;
  }

  get threads(): number {
    return this.#threads;
  }

  setThreads(count: number): void {
    this.#threads = count;
    this.#native?.setThreads(count);
  }

  #open(): Backend {
    const choice = environmentChoice("FULMEN_CPU", ["auto", "native", "js"]);
    if (choice === "js") return new JsBackend(this.#heap);
    if (choice === "auto") return new TieredBackend(this.#heap, () => this.#openNative());
    try {
      return this.#openNative();
    } catch (cause) {
      if (!(cause instanceof CompilerError)) throw cause;
      throw new CompilerError(`FULMEN_CPU is "native", so CC must name a working C compiler: ${cause.message}`, {
        cause,
      });
    }
  }

  #openNative(): NativeBackend {
    this.#native = new NativeBackend(this.#heap, systemToolchain(), this.#threads);
    return this.#native;
  }
}

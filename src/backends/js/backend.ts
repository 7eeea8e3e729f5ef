import { BoundedMap } from "../../base/bounded-map.js";
import { UnavailableError } from "../../base/errors.js";
import type { Backend, Failure, Launch, Launcher } from "../../device/backend.js";
import { HostBackend } from "../../device/host-backend.js";
import type { Routine, RoutineTable, Signature } from "../../device/routine.js";
import { PerStream, type Stream } from "../../device/stream.js";
import type { Kernel } from "../../kernel/kernel.js";
import { matmul } from "./matmul.js";
import { renderJs } from "./render.js";
import { runtime } from "./runtime.js";
import { argsort } from "./sort.js";

export const ROUTINES: RoutineTable<Routine> = { matmul, argsort };

type Fail = (site: number, witness: bigint) => void;
type CompiledKernel = (launch: Launch, fail: Fail) => void;

const compiledBySource = new BoundedMap<string, CompiledKernel>(2048);

function compileKernel(kernel: Kernel): CompiledKernel {
  const source = renderJs(kernel);
  // The parentheses make the engine compile the function as it parses it, instead of parsing it twice.
  const build = (): CompiledKernel => new Function("$", `"use strict"; return (${source});`)(runtime);
  try {
    return compiledBySource.get(source) ?? compiledBySource.set(source, build());
  } catch (cause) {
    if (!(cause instanceof EvalError)) throw cause;
    const cure = "allow 'wasm-unsafe-eval' for WebAssembly, or 'unsafe-eval' for JavaScript and for work on over 4 GiB";
    throw new UnavailableError(`this host forbids the code that kernels are compiled to: ${cure}`, { cause });
  }
}

/** A content security policy may forbid it, as may a flag of Node. */
export function mayCompileJavaScript(): boolean {
  try {
    return new Function("return true")();
  } catch {
    return false;
  }
}

/** Keeps the first failure, since later ones may follow from it. */
class FailureRecord {
  #first: Failure | undefined;

  readonly fail: Fail = (site, witness) => {
    this.#first ??= { site, witness };
  };

  take(): Failure | undefined {
    const failure = this.#first;
    this.#first = undefined;
    return failure;
  }
}

/** Runs kernels as generated JavaScript. It needs nothing of its host, and other backends are held to its results. */
export class JsBackend extends HostBackend implements Backend {
  readonly busyRows = 1;
  readonly #failures = new PerStream(() => new FailureRecord());

  describe(): string {
    return "JavaScript";
  }

  compile(kernels: readonly Kernel[]): Launcher[] {
    return kernels.map(compileKernel).map((run) => (launch) => run(launch, this.#failures.of(launch.stream).fail));
  }

  sourceOf(kernel: Kernel): string {
    return renderJs(kernel);
  }

  routine(name: string, signature: Signature): Routine | undefined {
    return ROUTINES[name]?.(signature as Signature<never>);
  }

  takeFailure(stream: Stream): Failure | undefined {
    return this.#failures.of(stream).take();
  }
}

import { memoized } from "../../base/arrays.js";
import { BoundedMap } from "../../base/bounded-map.js";
import { printSubroutine } from "../../codegen/low/print.js";
import { withCallees } from "../../codegen/low/visit.js";
import { choose } from "../../codegen/simd/choose/choose.js";
import { type LoweredKernel, lower } from "../../codegen/simd/lower/lower.js";
import type { SimdTarget } from "../../codegen/simd/schedule.js";
import type { Backend, Failure, Launch, Launcher } from "../../device/backend.js";
import { CPU_BUSY_ROWS, earlier, HostBackend } from "../../device/host-backend.js";
import type { HostHeap } from "../../device/memory/host.js";
import type { Call, Routine, Signature } from "../../device/routine.js";
import type { Stream } from "../../device/stream.js";
import type { Kernel } from "../../kernel/kernel.js";
import { VECTOR_BYTES } from "./encode/values.js";
import { Machine, type MachineOptions } from "./machine.js";
import { ROUTINES } from "./routines/index.js";
import { lowerSource, type Runner, scalarsOf } from "./routines/routine.js";
import type { Program } from "./threads.js";

/** JSON has no big integers, and can't tell some floats apart. */
const exactly = (field: string, value: unknown): unknown =>
  field === "value" ? `${value} ${Object.is(value, -0)}` : value;

/** Runs kernels as WebAssembly with vectors. Work whose buffers don't fit its memory together goes to `overflow`. */
export class WasmBackend extends HostBackend implements Backend {
  readonly busyRows = CPU_BUSY_ROWS;
  readonly #machine: Machine;
  readonly #target: SimdTarget;
  readonly #overflow: Backend;
  readonly #kernels = new BoundedMap<string, Program>(2048);
  readonly #routines = new Map<string, Program>();

  constructor(heap: HostHeap, overflow: Backend, options: MachineOptions) {
    super(heap);
    this.#machine = new Machine(options);
    this.#overflow = overflow;
    const { hasFma } = this.#machine.features;
    this.#target = { vectorBytes: VECTOR_BYTES, hasFma, hasScale: false, hasRounding: true, hasPermutes: false };
    heap.placer = this.#machine.linear;
  }

  describe(): string {
    const { threads } = this;
    return `WebAssembly (${this.#target.hasFma ? "relaxed " : ""}SIMD, ${threads} thread${threads === 1 ? "" : "s"})`;
  }

  get threads(): number {
    return this.#machine.pool.size;
  }

  setThreads(count: number): void {
    this.#machine.pool.size = count;
  }

  /** A kernel is compiled when it first runs, since a branch may never be taken. */
  compile(kernels: readonly Kernel[]): Launcher[] {
    return kernels.map((kernel) => {
      let program: Program | undefined;
      const otherwise = (launch: Launch): void => this.#overflow.compile([kernel], launch.stream)[0](launch);
      return (launch) => {
        program ??= this.#programOf(kernel);
        this.#machine.invoke(program, launch, otherwise);
      };
    });
  }

  /** The low IR, since the module itself has no text. */
  sourceOf(kernel: Kernel): string {
    const { entry, tasks } = this.#lower(kernel);
    return withCallees([...tasks, entry])
      .map(printSubroutine)
      .join("\n\n");
  }

  routine(name: string, signature: Signature): Routine | undefined {
    const routine = ROUTINES[name]?.(signature as Signature<never>);
    if (!routine) return undefined;
    let overflow: Routine | undefined;
    const otherwise = (call: Call): void => {
      overflow ??= this.#overflow.routine(name, signature) ?? (signature.fallback?.(this) as Routine);
      overflow.run(call);
    };
    return { ...routine, run: (call) => routine.run(this.#runner(call, otherwise), call) };
  }

  takeFailure(stream: Stream): Failure | undefined {
    return earlier(this.#machine.takeFailure(stream), this.#overflow.takeFailure(stream));
  }

  /** Once one of its jobs has not fitted, `otherwise` does the whole call. */
  #runner(call: Call, otherwise: (call: Call) => void): Runner {
    const { stream } = call;
    let hasOverflowed = false;
    const overflow = (): void => {
      hasOverflowed = true;
      otherwise(call);
    };
    return {
      threads: this.threads,
      withScratch: (bytes, use) => stream.withScratch(this, bytes, use),
      run: (source, work) => {
        const program = memoized(this.#routines, source.name, () => this.#machine.compile(lowerSource(source)));
        const invocation = { stream, buffers: work.buffers, scalars: scalarsOf(source, work) };
        stream.enqueue(() => {
          if (!hasOverflowed) this.#machine.invoke(program, invocation, overflow);
        });
      },
    };
  }

  #lower(kernel: Kernel): LoweredKernel {
    return lower(kernel, choose(kernel, this.#target));
  }

  #programOf(kernel: Kernel): Program {
    const key = JSON.stringify(kernel, exactly);
    return this.#kernels.get(key) ?? this.#kernels.set(key, this.#machine.compile(this.#lower(kernel)));
  }
}

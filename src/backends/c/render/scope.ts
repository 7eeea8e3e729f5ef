import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { Target } from "../../../host/vector-units.js";
import { isLoop, type Kernel, type Name } from "../../../kernel/kernel.js";
import { instructionsIn } from "../../../kernel/queries.js";
import type { ValueType } from "../../../kernel/scalar-ops.js";
import type { Scalars } from "../scalars.js";
import { canStream, STREAM_FENCE } from "../simd/memory.js";
import type { Vectors } from "../simd/vectors.js";

/** A buffer in the thread's scratch memory, `offset` bytes from its start. */
export interface ScratchBuffer {
  readonly name: Name;
  readonly dtype: DType;
  readonly offset: number;
}

/** What all parts of the renderer know about one kernel. The renderer's own variables start with `_`. */
export class KernelScope {
  /** Statements for the start of the task, such as variables that last from row to row. */
  readonly setup = new Set<string>();
  /** Statements for its end. */
  readonly teardown = new Set<string>();
  readonly #types = new Map<Name, ValueType>();
  readonly #dtypes: ReadonlyMap<Name, DType>;
  readonly #loaded = new Set<Name>();

  constructor(
    readonly kernel: Kernel,
    readonly scratch: readonly ScratchBuffer[],
    readonly scalars: Scalars,
    readonly target: Target,
    /** The steps of a row's longest loop. */
    readonly stepsText = "_call->steps",
  ) {
    this.#dtypes = new Map([...kernel.buffers, ...scratch].map(({ name, dtype }) => [name, dtype]));
    for (const { name, type } of kernel.scalars) if (type !== "index") this.#types.set(name, type);
    for (const instruction of [...kernel.prelude, ...instructionsIn(kernel.body)]) {
      if ("type" in instruction) this.#types.set(instruction.name, instruction.type);
      if (instruction.kind === "load") this.#loaded.add(instruction.buffer);
    }
    for (const loop of kernel.body.filter(isLoop)) {
      if (loop.kind === "reduce") for (const { name, type } of loop.reductions) this.#types.set(name, type);
    }
  }

  /** Indices count as int64. */
  typeOf(name: Name): ValueType {
    return this.#types.get(name) ?? "int64";
  }

  dtypeOf(buffer: Name): DType {
    return this.#dtypes.get(buffer) as DType;
  }

  isLoaded(buffer: Name): boolean {
    return this.#loaded.has(buffer);
  }

  /** The condition under which stores of `dtype`, so many `each` row or step, go past the cache. */
  streams(v: Vectors, dtype: DType, isInLoop: boolean, each = 1): string {
    if (!canStream(v, dtype)) return "0";
    const name = `_streams_${isInLoop ? "steps" : "rows"}_${dtype}`;
    const elements = isInLoop ? `_rows * ${this.stepsText}` : "_rows";
    this.setup.add(`const int ${name} = ${elements} * ${each * bytesPerElement(dtype)} >= _call->streamed_bytes;`);
    this.teardown.add(`if (${name}) ${STREAM_FENCE};`);
    return name;
  }
}

// A routine that takes long to work out its launches writes them down once for each set of sizes, as a script. A script
// names memory by slots: first those of the call, and then its own.

import { memoized } from "../../../base/arrays.js";
import { BoundedMap } from "../../../base/bounded-map.js";
import type { DType } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import { allowsTf32 } from "../../../device/precision.js";
import type { Call, PlannedCall, Routine } from "../../../device/routine.js";
import { mapSizes } from "../../../ir/attributes.js";
import { estimate } from "../../../ir/node.js";
import type { Kernel } from "../../../kernel/kernel.js";
import type { Size } from "../../../sizes/index.js";
import type { TensorMap } from "../api/tensor-map.js";
import type { Grid } from "../batch.js";
import { addressOf, type Gpu } from "../gpu.js";
import type { Field, KernelFile, Library } from "./library.js";

const [REMEMBERED_SCRIPTS, REMEMBERED_ADDRESSES] = [64, 4];

/** So many bytes into a slot's memory. With a `map`, the field is that tensor map for this address. */
export interface Pointer {
  readonly slot: number;
  readonly offset: number;
  readonly isWritten?: boolean;
  readonly map?: Omit<TensorMap, "address">;
}

export type ScriptField = number | { readonly float: number } | Pointer;

export interface SlotTensor {
  readonly dtype: DType;
  readonly slot: number;
  readonly offset: number;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
}

export interface OutlinedEpilogue {
  readonly kernel: Kernel;
  readonly slots: readonly number[];
  readonly scalars: readonly number[];
}

/** A call with slots for its memory. */
export interface Outline<Attributes> {
  readonly operands: readonly SlotTensor[];
  readonly results: readonly SlotTensor[];
  readonly attributes: Attributes;
  readonly epilogue?: OutlinedEpilogue;
}

export interface ScriptLaunch {
  readonly file: KernelFile;
  readonly name: string;
  readonly grid: Grid;
  readonly fields: readonly ScriptField[];
}

/** Queues a launch with the memory of each slot. */
type Step = (library: Library, memories: readonly Memory[]) => void;

function stepOf({ file, name, grid, fields }: ScriptLaunch): Step {
  const pointers = fields.flatMap((field, position) =>
    typeof field === "object" && "slot" in field
      ? { ...field, position, maps: new BoundedMap<number, TensorMap>(REMEMBERED_ADDRESSES) }
      : [],
  );
  return (library, memories) => {
    const [values, reads, writes] = [fields.slice() as Field[], [] as Memory[], [] as Memory[]];
    for (const { slot, offset, isWritten, map, position, maps } of pointers) {
      const address = addressOf(memories[slot]) + offset;
      values[position] = map ? memoized(maps, address, () => ({ ...map, address })) : address;
      (isWritten ? writes : reads).push(memories[slot]);
    }
    library.launch(file, name, grid, values, { reads, writes });
  };
}

/** A slot of a script's own. One that is `derived` is filled from another alone, and is kept while that stays unchanged. */
interface Temporary {
  readonly bytes: number;
  readonly derived?: { readonly source: number; readonly key: string; readonly fill: Step };
}

export class Script {
  readonly files: KernelFile[] = [];
  appliesEpilogue = false;
  readonly #given: number;
  readonly #temporaries: Temporary[] = [];
  readonly #steps: Step[] = [];

  constructor(
    readonly gpu: Gpu,
    given: number,
  ) {
    this.#given = given;
  }

  /** Gives the slot of memory that lasts for the call. */
  scratch(bytes: number): number {
    return this.#given + this.#temporaries.push({ bytes }) - 1;
  }

  /** Gives the slot of what `fill` makes from an operand. `key` is as in device/memory/derived.ts. */
  derived(source: number, key: string, bytes: number, fill: (slot: number) => ScriptLaunch): number {
    const slot = this.#given + this.#temporaries.length;
    const launch = fill(slot);
    this.files.push(launch.file);
    this.#temporaries.push({ bytes, derived: { source, key, fill: stepOf(launch) } });
    return slot;
  }

  launch(launch: ScriptLaunch): void {
    this.files.push(launch.file);
    this.#steps.push(stepOf(launch));
  }

  /** `memories` has those of the first slots. */
  run(library: Library, memories: readonly Memory[]): void {
    const next = this.#temporaries[memories.length - this.#given];
    if (!next) {
      for (const step of this.#steps) step(library, memories);
      return;
    }
    const { bytes, derived } = next;
    const fill = (memory: Memory): void => derived?.fill(library, [...memories, memory]);
    const goOn = (kept?: Memory): void => {
      if (kept) this.run(library, [...memories, kept]);
      else
        library.withScratch(bytes, (memory) => {
          fill(memory);
          this.run(library, [...memories, memory]);
        });
    };
    if (derived) library.withDerived({ source: memories[derived.source], key: derived.key, bytes, fill }, goOn);
    else goOn();
  }
}

/** A call in numbers, whose memory is of any kind. */
interface Sized<Attributes, Block> {
  readonly operands: readonly (Omit<SlotTensor, "slot"> & { readonly memory: Block })[];
  readonly results: Sized<Attributes, Block>["operands"];
  readonly attributes: Attributes;
  readonly epilogue?: {
    readonly kernel: Kernel;
    readonly launch: {
      readonly buffers: readonly Block[];
      readonly scalars: Iterable<number>;
      readonly isWrite?: boolean;
    };
  };
}

function likelyCall<Attributes>({
  operands,
  results,
  attributes,
  epilogue,
}: PlannedCall<Attributes>): Sized<Attributes, number> {
  const likely = (size: Size): number => estimate(size);
  const tensorOf = ({ dtype, buffer, shape, strides }: PlannedCall["operands"][number]) => {
    return { dtype, memory: buffer, offset: 0, shape: shape.map(likely), strides: strides.map(likely) };
  };
  return {
    operands: operands.map(tensorOf),
    results: results.map(tensorOf),
    attributes: mapSizes(attributes, likely),
    epilogue: epilogue && { ...epilogue, launch: { buffers: epilogue.buffers, scalars: epilogue.scalars.map(likely) } },
  };
}

/** The slots are those of the operands, the results and the epilogue's buffers. In the last, the result keeps its own. */
function outlineOf<Attributes, Block>({
  operands,
  results,
  attributes,
  epilogue,
}: Sized<Attributes, Block>): Outline<Attributes> {
  const tensors = [...operands, ...results].map(({ dtype, offset, shape, strides }, slot) => {
    return { dtype, slot, offset, shape: [...shape], strides: [...strides] };
  });
  const outline = { operands: tensors.slice(0, operands.length), results: tensors.slice(operands.length), attributes };
  // A write must be stopped by a failed check, which only its own launch does.
  if (!epilogue || epilogue.launch.isWrite) return outline;
  const { buffers, scalars } = epilogue.launch;
  const slots = buffers.map((memory, i) => (memory === results[0].memory ? operands.length : tensors.length + i));
  return { ...outline, epilogue: { kernel: epilogue.kernel, slots, scalars: [...scalars] } };
}

const memoriesOf = <Block>({ operands, results, epilogue }: Sized<unknown, Block>): Block[] => [
  ...operands.map(({ memory }) => memory),
  ...results.map(({ memory }) => memory),
  ...(epilogue?.launch.buffers ?? []),
];

/** All that can differ between the outlines of one routine's calls, but for the attributes. */
function keyOf({ operands, results, epilogue }: Call): string {
  let key = `${allowsTf32()} ${epilogue?.launch.scalars.join()}`;
  for (const { offset, shape, strides } of [...operands, ...results])
    key += ` ${offset} ${shape.join()} ${strides.join()}`;
  return key;
}

/** The routine whose scripts `write` writes. That throws a `RangeError` for sizes that are too large. */
export function scripted<Attributes extends object>(
  library: Library,
  write: (script: Script, call: Outline<Attributes>) => void,
): Routine<Attributes> {
  const scripts = new BoundedMap<string, Script>(REMEMBERED_SCRIPTS);
  const attributeKeys = new WeakMap<object, string>();
  function scriptOf<Block>(call: Sized<Attributes, Block>): Script {
    const script = new Script(library.gpu, memoriesOf(call).length);
    write(script, outlineOf(call));
    return script;
  }
  return {
    prepare(_, planned) {
      try {
        for (const file of scriptOf(likelyCall(planned)).files) library.prefetch(file);
      } catch (error) {
        // Estimates may be far above the true sizes.
        if (!(error instanceof RangeError)) throw error;
      }
    },
    run(call) {
      const key = keyOf(call) + memoized(attributeKeys, call.attributes, JSON.stringify);
      const script = memoized(scripts, key, () => scriptOf(call));
      script.run(library, memoriesOf(call));
      if (call.epilogue) call.epilogue.isApplied = script.appliesEpilogue;
    },
  };
}

// What tensors share. A `Storage` is a flat run of elements; a `Variable` is a storage as autograd sees it. A view has
// its base's variable, and `detach()` gives a new variable on the same storage.

import "../../base/disposal.js";
import type { Device } from "../../base/device.js";
import { bytesPerElement, type DType, newElements, type TypedArray } from "../../base/dtype.js";
import { bytesOf } from "../../base/elements.js";
import { UsageError } from "../../base/errors.js";
import type { Memory } from "../../device/backend.js";
import { defaultStream } from "../../device/stream.js";
import { backendOf, checkDType, upload } from "../../runtime/devices.js";
import type { Size } from "../../sizes/index.js";
import { isInTurn, isLost, noteEdit, noteOverwrite } from "./edits.js";

/** One holder's claim on a storage or a block. */
export class Lease implements Disposable {
  #end: (() => void) | undefined;

  constructor(end: () => void) {
    this.#end = end;
  }

  /** One lease for all of these. */
  static all(leases: readonly Pick<Lease, "release">[]): Lease {
    return new Lease(() => {
      for (const lease of leases) lease.release();
    });
  }

  release(): void {
    this.#end?.();
    this.#end = undefined;
  }

  [Symbol.dispose](): void {
    this.release();
  }
}

/** The leases of one kind that are out. */
class Leases {
  #count = 0;

  get any(): boolean {
    return this.#count > 0;
  }

  take(): Lease {
    this.#count++;
    return new Lease(() => this.#count--);
  }
}

/** Device memory that goes back to the pool when this object is collected. Only this file changes its fields. */
export class Block {
  /** The snapshots that show it. A write to a storage on it copies first. */
  snapshots = 0;
  /** The asynchronous calls that were given it and wait for their turn. A write by other code copies first. */
  reservations: Leases | undefined;
  /** Whether such a write has moved its storage to a copy. */
  isSuperseded = false;

  constructor(
    readonly device: Device,
    readonly memory: Memory,
  ) {
    backendOf(device).releaseWith(this, memory);
  }
}

const inUse: unknown[] = [];

/** Keeps `owners` reachable during `body`. Any allocation may collect, and the engine drops locals after their last use. */
export function keepingAlive<T>(owners: unknown, body: () => T): T {
  inUse.push(owners);
  try {
    return body();
  } finally {
    inUse.pop();
  }
}

let storagesMade = 0;

/** The least serial number of the storages still to be made. */
export const nextStorageSerial = (): number => storagesMade;

export class Storage {
  /** For a transform's contiguous copy of an argument: what of its layout is not the argument's. */
  declare moved?: { readonly strides: boolean; readonly offset: boolean };
  /** For what PyTorch gives as a view of another dtype: a copy, which would keep a write from the tensor that it seems to show. */
  declare isReinterpreted?: true;
  readonly serial = storagesMade++;
  /** For one that a run left in a field before its device had reported on the checks so far. */
  verdict: { readonly isVoid: boolean } | undefined;
  /** Tensors that were made on it and not disposed. */
  #handles = 0;
  /** The unfinished asynchronous calls that write it. */
  #writers: Leases | undefined;

  /** One with no `block` exists only in a trace, which holds its value. */
  constructor(
    readonly dtype: DType,
    readonly device: Device,
    public length: Size,
    public block?: Block,
  ) {}

  static holding(elements: TypedArray, dtype: DType, device: Device): Storage {
    checkDType(dtype, device);
    const backend = backendOf(device);
    const block = new Block(device, backend.allocate(elements.byteLength));
    upload(backend, block.memory, bytesOf(elements));
    return new Storage(dtype, device, elements.byteLength / bytesPerElement(dtype), block);
  }

  /** Whether other code must keep off it. */
  get isBusy(): boolean {
    return this.#writers?.any === true && !isInTurn();
  }

  /** Its block, for use now. */
  get ready(): Block {
    if (this.isBusy) throw new UsageError("an async call is writing this tensor; await that call first");
    if (this.verdict?.isVoid)
      throw new UsageError(
        "this tensor was put in a field or a grad after a check had failed on its device; assign the field anew, or call zeroGrad()",
      );
    if (isLost(this))
      throw new UsageError(
        "other code changed a tensor that this async call closes over while it waited; pass the tensor as an argument, or await that call first",
      );
    return this.block as Block;
  }

  /** Waits for the device, and copies `count` elements out. */
  read(offset: number, count: number): TypedArray {
    const elements = newElements(this.dtype, count);
    defaultStream.download(
      backendOf(this.device),
      this.ready.memory,
      offset * bytesPerElement(this.dtype),
      bytesOf(elements),
    );
    return elements;
  }

  /** Whether an asynchronous call that waits for its turn was given it. */
  get isReserved(): boolean {
    return this.block?.reservations?.any === true;
  }

  /** The same without blocking. Nothing may write the block meanwhile. */
  async readAsync(offset: number, count: number): Promise<TypedArray> {
    const elements = newElements(this.dtype, count);
    const start = offset * bytesPerElement(this.dtype);
    await defaultStream.downloadAsync(backendOf(this.device), this.ready.memory, start, bytesOf(elements));
    return elements;
  }

  /** The elements as they are now, whatever is written later. */
  snapshot(): Snapshot {
    return new Snapshot(this);
  }

  /** For an asynchronous call that waits: keeps the elements for it as they are, but for what earlier calls write. */
  reserve(): Lease {
    const block = this.block as Block;
    block.reservations ??= new Leases();
    return block.reservations.take();
  }

  /** For an asynchronous call that writes it: keeps other code off it. */
  lock(): Lease {
    this.#writers ??= new Leases();
    return this.#writers.take();
  }

  requireWritable(): void {
    if (this.isReinterpreted)
      throw new UsageError(
        "view(dtype), real, imag and their kin give a copy, so a write would not reach the tensor behind it; clone() it first",
      );
  }

  /** Copy on write: call this before a write, to make the block this storage's alone. */
  own(): void {
    this.requireWritable();
    const shared = this.ready;
    if (shared.isSuperseded)
      throw new UsageError(
        "an async call writes to a tensor that other code changed while it waited; await that call first",
      );
    const overtakes = this.isReserved && !isInTurn();
    if (!overtakes) noteOverwrite(this);
    if (shared.snapshots === 0 && !overtakes) return;
    const backend = backendOf(this.device);
    const bytes = (this.length as number) * bytesPerElement(this.dtype);
    const copy = new Block(this.device, backend.allocate(bytes));
    backend.copy(copy.memory, shared.memory, bytes, defaultStream);
    if (overtakes) noteEdit(this, "block");
    else copy.reservations = shared.reservations;
    shared.isSuperseded = overtakes;
    this.block = copy;
  }

  addHandle(): void {
    this.#handles++;
  }

  /** The last handle frees the memory, unless a snapshot shows it. */
  dropHandle(): void {
    if (--this.#handles > 0 || !this.block || this.block.snapshots > 0) return;
    backendOf(this.device).release(this.block.memory);
    this.block = undefined;
  }
}

/** A storage's elements at one time. It is a lease too: until it is released, a write to that storage costs a copy. */
export class Snapshot extends Storage implements Disposable {
  #borrowed: Block | undefined;

  constructor(source: Storage) {
    super(source.dtype, source.device, source.length, source.ready);
    this.#borrowed = source.ready;
    this.#borrowed.snapshots++;
  }

  release(): void {
    if (this.#borrowed) this.#borrowed.snapshots--;
    this.#borrowed = undefined;
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** The memory is not its own to free. */
  override dropHandle(): void {}
}

/** Where the gradient of a variable's whole storage goes. Autograd defines the kinds. */
export interface History {
  readonly isLeaf: boolean;
}

let variablesMade = 0;

export class Variable {
  readonly serial = variablesMade++;

  constructor(
    readonly storage: Storage,
    public history?: History,
    /** The leaf that holds the `grad` of a tensor which does not require one. */
    readonly frozen?: History,
  ) {}
}

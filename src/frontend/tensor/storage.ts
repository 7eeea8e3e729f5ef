// What tensors share. A `Storage` is a flat run of elements; a `Variable` is a storage as autograd sees it. A view has
// its base's variable, and `detach()` gives a new variable on the same storage.

import type { Device } from "../../base/device.js";
import { bytesPerElement, type DType, STORAGE_ARRAYS, type TypedArray } from "../../base/dtype.js";
import { bytesOf } from "../../base/elements.js";
import type { Memory } from "../../device/backend.js";
import { backendOf, download, upload } from "../../runtime/devices.js";
import type { Size } from "../../sizes/index.js";
import { isInTurn, noteEdit } from "./edits.js";

/**
 * Device memory that goes back to the pool when this object is collected. Autograd borrows the blocks that it needs,
 * and a storage that is written while its block is borrowed moves to a copy, so a saved value never changes.
 */
export class Block {
  borrowers = 0;
  /** The asynchronous calls that were given it and wait for their turn. Only other code's writes must spare them. */
  promised = 0;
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
  readonly serial = storagesMade++;
  /** Tensors that were made on it and not disposed. */
  handles = 0;
  /** The unfinished asynchronous calls that write it. */
  writers = 0;

  /** One with no `block` exists only in a trace, which holds its value. */
  constructor(
    readonly dtype: DType,
    readonly device: Device,
    public length: Size,
    public block?: Block,
  ) {}

  static holding(elements: TypedArray, dtype: DType, device: Device): Storage {
    const backend = backendOf(device);
    const block = new Block(device, backend.allocate(elements.byteLength));
    upload(backend, block.memory, bytesOf(elements));
    return new Storage(dtype, device, elements.length, block);
  }

  /** Whether other code must keep off it. */
  get isBusy(): boolean {
    return this.writers > 0 && !isInTurn();
  }

  /** Its block, for use now. */
  get ready(): Block {
    if (this.isBusy) throw new Error("an async call is writing this tensor; await that call first");
    return this.block as Block;
  }

  /** Waits for the device, and copies `count` elements out. */
  read(offset: number, count: number): TypedArray {
    const elements = new STORAGE_ARRAYS[this.dtype](count);
    download(backendOf(this.device), this.ready.memory, offset * bytesPerElement(this.dtype), bytesOf(elements));
    return elements;
  }

  /** The elements as they are now, whatever is written later. */
  snapshot(): Storage {
    this.ready.borrowers++;
    const kept = new Storage(this.dtype, this.device, this.length, this.block);
    kept.handles = Infinity;
    return kept;
  }

  /** Makes the block this storage's alone, before a write. */
  own(): void {
    const borrowed = this.ready;
    if (borrowed.isSuperseded)
      throw new Error(
        "an async call writes to a tensor that other code changed while it waited; await that call first",
      );
    const spares = borrowed.promised > 0 && !isInTurn();
    if (borrowed.borrowers === 0 && !spares) return;
    const backend = backendOf(this.device);
    const bytes = (this.length as number) * bytesPerElement(this.dtype);
    const copy = new Block(this.device, backend.allocate(bytes));
    backend.copy(copy.memory, borrowed.memory, bytes);
    if (spares) noteEdit(this, "block");
    else copy.promised = borrowed.promised;
    borrowed.isSuperseded = spares;
    this.block = copy;
  }

  dropHandle(): void {
    if (--this.handles > 0 || !this.block || this.block.borrowers > 0) return;
    backendOf(this.device).release(this.block.memory);
    this.block = undefined;
  }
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

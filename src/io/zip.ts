// Zip archives, which PyTorch's and NumPy's files are. Each entry is a source of its own, and none is held in memory.

import type { Reader, ZipEntry } from "unzipit";
import { FileError } from "../base/errors.js";
import { type Source, sliceOf } from "./file-system.js";
import { quote, readBytes, refuse } from "./sources.js";

const STORED = 0;
/** No deflated stream grows more than this. */
const MAX_DEFLATE_RATIO = 1032;
/** Enough for a million entries. */
const MAX_READ_BYTES = 2 ** 28;

export interface Zip {
  /** The paths of its files, in the archive's order. */
  readonly names: readonly string[];
  /** The file at `name`. An archive that lacks it is refused. */
  open(name: string): Promise<Source>;
}

/** `unzipit` hands back what a reader calls a stored entry's blob, so this tells where the entry lies. */
class Place extends Blob {
  constructor(readonly position: number) {
    super([]);
  }
}

const readerOf = (source: Source): Reader => ({
  getLength: async () => source.size,
  async read(position, length) {
    if (position < 0 || position + length > source.size || length > MAX_READ_BYTES)
      throw new FileError(`it has no record of ${length} bytes at byte ${position}`);
    return (await readBytes(source, position, length, "a record")) as Uint8Array<ArrayBuffer>;
  },
  sliceAsBlob: async (position) => new Place(position),
});

/** Refuses `source` with the cause that `unzipit` gives. */
const orRefuse = <T>(source: Pick<Source, "name">, reading: Promise<T>): Promise<T> =>
  reading.catch((error: Error) => refuse(source, `the zip archive is truncated or damaged: ${error.message}`));

/** Inflates as it is read. Going back starts anew, so it is best read in order. */
class DeflatedSource implements Source {
  readonly size: number;
  #stream: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #chunk: Uint8Array = new Uint8Array();
  #chunkStart = 0;
  #turn: Promise<void> = Promise.resolve();

  constructor(
    readonly name: string,
    readonly entry: ZipEntry,
  ) {
    this.size = entry.size;
  }

  read(position: number, target: Uint8Array): Promise<void> {
    this.#turn = this.#turn.then(() => orRefuse(this, this.#inflate(position, target)));
    return this.#turn;
  }

  async #inflate(position: number, target: Uint8Array): Promise<void> {
    if (!this.#stream || position < this.#chunkStart) {
      await this.#stream?.cancel();
      this.#stream = (await this.entry.stream()).getReader();
      [this.#chunk, this.#chunkStart] = [new Uint8Array(), 0];
    }
    const end = position + target.length;
    for (;;) {
      const [from, chunkEnd] = [Math.max(position, this.#chunkStart), this.#chunkStart + this.#chunk.length];
      if (from < chunkEnd)
        target.set(this.#chunk.subarray(from - this.#chunkStart, end - this.#chunkStart), from - position);
      // The stream checks its length once it is read past the last byte.
      if (end <= chunkEnd && end < this.size) return;
      const { value } = await this.#stream.read();
      if (!value) return;
      [this.#chunk, this.#chunkStart] = [value, chunkEnd];
    }
  }
}

async function openEntry(archive: Source, entry: ZipEntry): Promise<Source> {
  const name = `${archive.name}: ${entry.name}`;
  if (entry.compressionMethod === STORED) {
    const { position } = (await orRefuse({ name }, entry.blob())) as Place;
    return sliceOf(archive, name, position, entry.size);
  }
  if (entry.size > entry.compressedSize * MAX_DEFLATE_RATIO)
    refuse({ name }, `${entry.compressedSize} deflated bytes can't hold the ${entry.size} that the zip archive claims`);
  return new DeflatedSource(name, entry);
}

export async function openZip(source: Source): Promise<Zip> {
  const { unzipRaw } = await import("unzipit");
  const { entries } = await orRefuse(source, unzipRaw(readerOf(source)));
  // Entries that overlap could make a small file fill any memory.
  const total = entries.reduce((sum, { compressedSize }) => sum + compressedSize, 0);
  if (!(total <= source.size))
    refuse(source, `the zip archive is damaged: its entries would take ${total} of its ${source.size} bytes`);
  const byName = new Map(entries.filter((entry) => !entry.isDirectory).map((entry) => [entry.name, entry]));
  return {
    names: [...byName.keys()],
    open: async (name) => openEntry(source, byName.get(name) ?? refuse(source, `the archive has no ${quote(name)}`)),
  };
}

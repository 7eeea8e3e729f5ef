// What the readers and writers ask of a host. `#files` resolves to Node's files, or to `fetch` anywhere else.

/** A path, or a `file:` URL. In a browser, any URL. */
export type Path = string | URL;

/** Bytes that can be read in any order. */
export interface Source {
  /** What errors call it. */
  readonly name: string;
  readonly size: number;
  /** Fills `target` with the bytes from `position` on, which the caller has found to be there. */
  read(position: number, target: Uint8Array): Promise<void>;
}

export interface FileSystem {
  nameOf(path: Path): string;
  /** The path of `name` in `folder`. */
  join(folder: string, name: string): string;
  folderOf(path: string): string;
  isFolder(path: string): Promise<boolean>;
  /** The file at `path`, or `undefined` if there is none. */
  find(path: string): Promise<Source | undefined>;
  /** The names of what a folder holds. */
  list(folder: string): Promise<string[]>;
  /** Removes a file if it is there; of a link, only the link. */
  remove(path: string): Promise<void>;
  makeFolder(path: string): Promise<void>;
  /** Leaves at `path` either all of `chunks` or what was there before. A link stays, unless it leads to the hub's cache. */
  replace(path: string, chunks: Iterable<Uint8Array>): Promise<void>;
}

export const sourceOfBytes = (name: string, bytes: Uint8Array): Source => ({
  name,
  size: bytes.length,
  read: async (position, target) => target.set(bytes.subarray(position, position + target.length)),
});

/** The `size` bytes of `source` from `start` on, which the caller has found to be there. */
export const sliceOf = (source: Source, name: string, start: number, size: number): Source => ({
  name,
  size,
  read: (position, target) => source.read(start + position, target),
});

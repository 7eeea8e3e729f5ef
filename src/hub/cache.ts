// One model in the cache that Python's huggingface_hub shares:
//
//   blobs/ETAG               the contents of a file
//   snapshots/COMMIT/NAME    a link to its blob
//   .no_exist/COMMIT/NAME    an empty file, if the commit has none of that name
//   refs/REVISION            the commit that a branch or tag stood for
//
// Each appears whole or not at all, so processes need no locks and one that dies leaves nothing that loads.

import { createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { DownloadError } from "../base/errors.js";
import { nodeCrypto } from "../host/builtins.js";
import { isPlainName } from "./client.js";

const PARTIAL = ".incomplete";
/** A partial file that has not grown for this many milliseconds is of a process that died. */
const ABANDONED_AFTER = 3_600_000;

export const statIfThere = (path: string) => fs.stat(path).catch(() => undefined);

/** The ETag of a large file is its SHA-256, and that of a small one its name in Git. Mirrors have other kinds too. */
async function fitsEtag(path: string, size: number, etag: string): Promise<boolean> {
  if (!/^([0-9a-f]{40}|[0-9a-f]{64})$/.test(etag)) return true;
  const { createHash } = nodeCrypto();
  const hashes =
    etag.length === 64 ? [createHash("sha256")] : [createHash("sha1").update(`blob ${size}\0`), createHash("sha1")];
  for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20 }))
    for (const hash of hashes) hash.update(chunk);
  return hashes.some((hash) => hash.digest("hex") === etag);
}

export class ModelCache {
  readonly #root: string;
  readonly #blobs: string;

  constructor(cache: string, id: string) {
    this.#root = join(cache, `models--${id.replace("/", "--")}`);
    this.#blobs = join(this.#root, "blobs");
  }

  snapshot(commit: string): string {
    return join(this.#root, "snapshots", commit);
  }

  /** The commit of `revision`, if something of it is cached. */
  async commitOf(revision: string): Promise<string | undefined> {
    const commit = (await fs.readFile(join(this.#root, "refs", revision), "utf8").catch(() => revision)).trim();
    return isPlainName(commit) && (await statIfThere(this.snapshot(commit))) ? commit : undefined;
  }

  async setCommit(revision: string, commit: string): Promise<void> {
    if ((await this.commitOf(revision)) !== commit)
      await this.#publish(join(this.#root, "refs", revision), (partial) => fs.writeFile(partial, commit));
  }

  /** Whether the commit has the file, or `undefined` if only the hub knows. */
  async has(commit: string, name: string): Promise<boolean | undefined> {
    if (await statIfThere(join(this.snapshot(commit), name))) return true;
    return (await statIfThere(join(this.#root, ".no_exist", commit, name)))?.isFile() ? false : undefined;
  }

  /** It only saves a request, so a cache that is read-only does without. */
  async noteMissing(commit: string, name: string): Promise<void> {
    const path = join(this.#root, ".no_exist", commit, name);
    await this.#publish(path, (partial) => fs.writeFile(partial, "")).catch(() => {});
  }

  async hasBlob(etag: string, size: number | undefined): Promise<boolean> {
    const found = await statIfThere(join(this.#blobs, etag));
    return found !== undefined && found.size === (size ?? found.size);
  }

  async addBlob(etag: string, size: number | undefined, chunks: AsyncIterable<Uint8Array>): Promise<void> {
    await this.#removeAbandoned();
    const write = async (partial: string) => {
      await fs.writeFile(partial, chunks, { flush: true });
      const { size: got } = await fs.stat(partial);
      if (got !== (size ?? got)) throw new DownloadError(`${got} bytes came instead of ${size}; try again`);
      if (!(await fitsEtag(partial, got, etag))) throw new DownloadError("what came has the wrong checksum; try again");
    };
    // A blob that another download finished first stays, since it may be being read. Unlike a rename, a link keeps it.
    await this.#publish(join(this.#blobs, etag), write, (partial, path) =>
      fs
        .link(partial, path)
        .catch(async () => ((await this.hasBlob(etag, size)) ? undefined : fs.rename(partial, path))),
    );
  }

  link(commit: string, name: string, etag: string): Promise<void> {
    const [blob, path] = [join(this.#blobs, etag), join(this.snapshot(commit), name)];
    // Windows lets few users make symbolic links.
    return this.#publish(path, (partial) =>
      fs.symlink(relative(dirname(path), blob), partial, "file").catch(() => fs.copyFile(blob, partial)),
    );
  }

  async #publish(path: string, write: (partial: string) => Promise<void>, move = fs.rename): Promise<void> {
    for (const folder of [this.#blobs, dirname(path)]) await fs.mkdir(folder, { recursive: true });
    const partial = join(this.#blobs, `${nodeCrypto().randomUUID()}${PARTIAL}`);
    try {
      await write(partial);
      await move(partial, path);
    } finally {
      await fs.rm(partial, { force: true });
    }
  }

  /** Python's own have an ETag in their names, and it may want to resume them. */
  async #removeAbandoned(): Promise<void> {
    for (const name of await fs.readdir(this.#blobs).catch(() => [])) {
      const path = join(this.#blobs, name);
      const found = name.includes("-") && name.endsWith(PARTIAL) && (await fs.lstat(path).catch(() => undefined));
      if (found && Date.now() - found.mtimeMs > ABANDONED_AFTER) await fs.rm(path, { force: true });
    }
  }
}

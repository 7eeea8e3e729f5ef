// The hub in Node: files are downloaded into the cache as they are asked for.

import { join } from "node:path";
import { DownloadError } from "../base/errors.js";
import type { Source } from "../io/file-system.js";
import { findFile } from "../io/sources.js";
import { ModelCache, statIfThere } from "./cache.js";
import { Client, HubError } from "./client.js";
import { type Hub, MAIN_FILES, notFound, type Progress, type Repository, type Revision } from "./repository.js";
import { readSettings, type Settings } from "./settings.js";

/** All files come from one commit, even if the branch moves meanwhile. */
class Snapshot implements Repository {
  offline: string | undefined;
  #commit = "";
  #hasAsked = false;
  readonly #model: Revision;
  readonly #settings: Settings;
  readonly #client: Client;
  readonly #cache: ModelCache;
  readonly #onProgress: ((progress: Progress) => void) | undefined;

  constructor(model: Revision, settings: Settings, onProgress?: (progress: Progress) => void) {
    this.#model = model;
    this.#settings = settings;
    this.#client = new Client(settings);
    this.#cache = new ModelCache(settings.cache, model.id);
    this.#onProgress = onProgress;
  }

  get path(): string {
    return this.#cache.snapshot(this.#commit);
  }

  async open(): Promise<this> {
    this.#commit = (await this.#cache.commitOf(this.#model.revision)) ?? "";
    // A commit never changes, so the hub is not asked until a file is lacking.
    if (this.#commit !== this.#model.revision) await this.#resolve();
    return this;
  }

  async find(name: string): Promise<Source | undefined> {
    return (await this.#download(name)) ? findFile(join(this.path, name)) : undefined;
  }

  async #download(name: string): Promise<boolean> {
    const known = await this.#cache.has(this.#commit, name);
    if (known !== undefined) return known;
    if (!this.#hasAsked) await this.#resolve();
    if (this.offline) return false;
    return this.#fetch(name).catch((cause: Error) => {
      throw new DownloadError(`${this.#model.id}: ${name} could not be downloaded: ${cause.message}`, { cause });
    });
  }

  keep(): Promise<void> {
    return this.#cache.setCommit(this.#model.revision, this.#commit);
  }

  /** Takes the hub's commit for the revision. If it gives none, what is cached will do. */
  async #resolve(): Promise<void> {
    try {
      this.#commit = await this.#latestCommit();
    } catch (error) {
      if (!(error instanceof HubError)) throw error;
      if (error.kind === "revision") throw new DownloadError(`${this.#model.id}: ${error.message}`);
      const { id, revision } = this.#model;
      const uncached = `the cache ${this.#settings.cache} does not have it at "${revision}"`;
      if (!this.#commit) throw notFound(id, `${uncached}; ${error.message}`);
      this.offline = error.message;
    }
    this.#hasAsked = true;
  }

  async #latestCommit(): Promise<string> {
    const { offlineBy, endpoint } = this.#settings;
    if (offlineBy) throw new HubError(`${offlineBy} forbids downloads`);
    for (const name of MAIN_FILES) {
      const { commit } = await this.#client.metadata(this.#model, name, { patient: !this.#commit });
      if (commit) return commit;
    }
    throw new HubError(`the hub at ${endpoint} has no model of that name and revision: check the spelling`);
  }

  async #fetch(name: string): Promise<boolean> {
    const pinned = { id: this.#model.id, revision: this.#commit };
    const { commit, etag, size } = await this.#client.metadata(pinned, name);
    if (!etag) {
      // A 404 without a commit may be a mirror's, which says nothing about the model.
      if (commit) await this.#cache.noteMissing(this.#commit, name);
      return false;
    }
    if (!(await this.#cache.hasBlob(etag, size)))
      await this.#cache.addBlob(etag, size, this.#reportedBytes(pinned, name, size));
    await this.#cache.link(this.#commit, name, etag);
    return true;
  }

  async *#reportedBytes(model: Revision, name: string, expected: number | undefined): AsyncGenerator<Uint8Array> {
    // The bar's package takes longer to import than all of the models.
    const shown = this.#settings.showsProgress && process.stderr.isTTY ? await import("./progress-bar.js") : undefined;
    using bar = shown && new shown.ProgressBar();
    const report = this.#onProgress ?? bar?.show;
    let loadedBytes = 0;
    for await (const { chunk, size } of this.#client.bytes(model, name)) {
      loadedBytes += chunk.length;
      const totalBytes = expected ?? size ?? loadedBytes;
      if (loadedBytes > totalBytes) throw new DownloadError(`more than its ${totalBytes} bytes came`);
      report?.({ downloading: name, loadedBytes, totalBytes });
      yield chunk;
    }
  }
}

export const hub: Hub = {
  isLocal: async (id) => (await statIfThere(id))?.isDirectory() ?? false,
  open: async (model, onProgress) => new Snapshot(model, await readSettings(), onProgress).open(),
};

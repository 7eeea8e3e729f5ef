// What model folders ask of the Hugging Face hub. `#hub` resolves to a cache on disk in Node, or to a page's anywhere else.

import { DownloadError } from "../base/errors.js";
import type { Source } from "../io/file-system.js";

/** How far loading has come. */
export interface Progress {
  /** The file that the bytes are of, while it is downloaded. Without it they are of the weights, being read. */
  readonly downloading?: string;
  readonly loadedBytes: number;
  readonly totalBytes: number;
}

/** A model at a branch, tag or commit. Neither name may lead out of a folder, which the caller has checked. */
export interface Revision {
  readonly id: string;
  readonly revision: string;
}

/** The files of one revision. */
export interface Repository {
  /** The folder or URL that they are read from. */
  readonly path: string;
  /** Why only files that were downloaded before can be had, if that is so. */
  readonly offline?: string;
  /** Downloads a file unless it is cached. Nothing if the model has none of that name. */
  find(name: string): Promise<Source | undefined>;
  /** Makes this the commit that loads without a network. Until then one that was cached before stays so. */
  keep?(): Promise<void>;
}

export interface Hub {
  /** Whether an id is also the path of a folder, which then wins. */
  isLocal(id: string): Promise<boolean>;
  open(model: Revision, onProgress?: (progress: Progress) => void): Promise<Repository>;
  /** A folder, where its files have to be downloaded too. */
  openFolder?(path: string, onProgress?: (progress: Progress) => void): Repository;
}

export const PUBLIC_ENDPOINT = "https://huggingface.co";

/** Every model or tokenizer has one of these at its top. */
export const MAIN_FILES = ["config.json", "tokenizer.json", "modules.json"];

export const urlOf = (endpoint: string, { id, revision }: Revision): string =>
  `${endpoint}/${id}/resolve/${encodeURIComponent(revision)}`;

/** A mistyped path looks like an id, so the error speaks of both. */
export const notFound = (id: string, reason: string): Error =>
  new DownloadError(`${id}: there is no such folder, and ${reason}`);

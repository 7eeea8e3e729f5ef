// The hub where there is no disk: files are fetched from their URLs, and the page caches them.

import { environment } from "../base/environment.js";
import { DownloadError } from "../base/errors.js";
import type { Source } from "../io/file-system.js";
import { files, isMissing } from "../io/files-portable.js";
import { checked } from "../io/sources.js";
import { fetchFile, forgetFolder, recall, remember } from "./page-cache.js";
import {
  type Hub,
  MAIN_FILES,
  notFound,
  type Progress,
  PUBLIC_ENDPOINT,
  type Repository,
  urlOf,
} from "./repository.js";

type OnProgress = ((progress: Progress) => void) | undefined;

const sourceOfBlob = (name: string, blob: Blob): Source => ({
  name,
  size: blob.size,
  read: async (position, target) =>
    target.set(new Uint8Array(await blob.slice(position, position + target.length).arrayBuffer())),
});

const folderAt = (path: string, isImmutable: boolean, onProgress: OnProgress): Repository => ({
  path,
  async find(name) {
    const url = files.join(path, name.split("/").map(encodeURIComponent).join("/"));
    const report = (loadedBytes: number, totalBytes: number) =>
      onProgress?.({ downloading: name, loadedBytes, totalBytes });
    const blob = await fetchFile(url, isImmutable, report);
    return blob && checked(sourceOfBlob(url, blob));
  },
});

/** The headers of one of the files that every model has. Throws if the server can't be reached. */
async function probe(folder: string): Promise<Headers | undefined> {
  for (const name of MAIN_FILES) {
    // Not every server of files answers HEAD.
    const response = await fetch(`${folder}/${name}`, { cache: "no-cache" } as RequestInit);
    await response.body?.cancel();
    if (response.status === 429 || response.status >= 500) throw new DownloadError(`it answered ${response.status}`);
    if (response.ok && !isMissing(response)) return response.headers;
  }
  return undefined;
}

async function isCached(folder: string): Promise<boolean> {
  for (const name of MAIN_FILES) if ((await recall(`${folder}/${name}`))?.ok) return true;
  return false;
}

export const hub: Hub = {
  isLocal: (id) => probe(id).then(Boolean, () => isCached(id)),
  openFolder: (path, onProgress) => folderAt(path, false, onProgress),

  /** All files come from one commit. The URL of the revision holds the commit that was last loaded in full. */
  async open(model, onProgress) {
    const endpoint = (environment("HF_ENDPOINT") ?? PUBLIC_ENDPOINT).replace(/\/+$/, "");
    const revision = urlOf(endpoint, model);
    const pathOf = (commit: string): string => urlOf(endpoint, { id: model.id, revision: commit });
    const kept = await (await recall(revision))?.text();
    let headers: Headers | undefined;
    try {
      headers = await probe(revision);
    } catch (error) {
      const offline = `the hub at ${endpoint} can't be reached (${(error as Error).message})`;
      if (kept) return { ...folderAt(pathOf(kept), true, onProgress), offline };
      throw notFound(model.id, offline);
    }
    if (!headers) throw notFound(model.id, `the hub has no public model of that name at "${model.revision}"`);
    const commit = headers.get("x-repo-commit");
    // A mirror may hide it from other origins.
    if (!commit) return folderAt(revision, false, onProgress);
    return {
      ...folderAt(pathOf(commit), true, onProgress),
      async keep() {
        await remember(revision, new Response(commit));
        if (kept && kept !== commit) await forgetFolder(pathOf(kept));
      },
    };
  },
};

// The files of models that a page has fetched, in the Cache API under their URLs. A page without that API, or without
// room, fetches them each time.

import { DownloadError } from "../base/errors.js";
import { isMissing } from "../io/files-portable.js";

/** TypeScript declares the Cache API only together with the DOM. */
interface Cache {
  match(url: string): Promise<Response | undefined>;
  put(url: string, response: Response): Promise<void>;
  keys(): Promise<readonly Request[]>;
  delete(request: Request): Promise<boolean>;
}

const host = globalThis as { readonly caches?: { open(name: string): Promise<Cache> } };

async function inCache<Result>(use: (cache: Cache) => Promise<Result>): Promise<Result | undefined> {
  try {
    return host.caches && (await use(await host.caches.open("fulmen-models")));
  } catch {
    return undefined;
  }
}

export const recall = (url: string): Promise<Response | undefined> => inCache((cache) => cache.match(url));

export const remember = (url: string, response: Response): Promise<void> =>
  inCache((cache) => cache.put(url, response));

export const forgetFolder = (folder: string): Promise<void> =>
  inCache(async (cache) => {
    for (const request of await cache.keys()) if (request.url.startsWith(`${folder}/`)) await cache.delete(request);
  });

type Report = (loadedBytes: number, totalBytes: number) => void;

async function download({ body, headers }: Response, report: Report | undefined): Promise<Blob> {
  const stated = Number(headers.get("content-length"));
  let loadedBytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      loadedBytes += chunk.length;
      // The stated length is that of the compressed bytes, or is missing.
      report?.(loadedBytes, Math.max(stated, loadedBytes));
      controller.enqueue(chunk);
    },
  });
  return new Response(body?.pipeThrough(counter)).blob();
}

/**
 * The file at `url`, or `undefined` if there is none. A cached copy is taken if its URL `isImmutable`, if the server
 * gives the same ETag, or if the server can't be reached.
 */
export async function fetchFile(url: string, isImmutable: boolean, report?: Report): Promise<Blob | undefined> {
  const cached = await recall(url);
  const copy = async (known: Response) => (known.ok ? known.blob() : undefined);
  if (cached && isImmutable) return copy(cached);
  const response = await fetch(url, { cache: isImmutable ? "no-store" : "no-cache" } as RequestInit).catch((cause) => {
    if (!cached) throw new DownloadError(`${url} could not be fetched: ${cause.message}`, { cause });
  });
  if (!response) return copy(cached as Response);
  if (isMissing(response)) {
    await remember(url, new Response(null, { status: 404 }));
    return undefined;
  }
  if (!response.ok) throw new DownloadError(`${url} could not be fetched: the server answered ${response.status}`);
  const etag = response.headers.get("etag");
  if (etag && cached?.headers.get("etag") === etag) {
    await response.body?.cancel();
    return copy(cached);
  }
  const blob = await download(response, report).catch((cause) => {
    throw new DownloadError(`${url} could not be downloaded: ${cause.message}`, { cause });
  });
  if (isImmutable || !response.headers.get("cache-control")?.includes("no-store"))
    await remember(url, new Response(blob, { headers: etag ? { etag } : {} }));
  return blob;
}

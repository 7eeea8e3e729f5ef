// A server of static files on this machine.

import { once } from "node:events";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { pipeline } from "node:stream/promises";

/** With these headers a page may share memory with its workers. */
export const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

const TYPES = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** Serves each of `folders` under its key. The first key that starts a path counts. */
export async function serveFolders(folders, headers = {}, port = 0) {
  async function answer(request, response) {
    // Parsing takes out every "..".
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const prefix = Object.keys(folders).find((key) => path.startsWith(key));
    const file = prefix && join(folders[prefix], path.slice(prefix.length));
    const found = file && (await stat(file).catch(() => undefined));
    if (!found?.isFile()) return response.writeHead(404).end();
    response.writeHead(200, {
      ...headers,
      "content-type": TYPES[extname(file)] ?? "application/octet-stream",
      "content-length": found.size,
      etag: `"${found.size}-${found.mtimeMs}"`,
    });
    await pipeline(createReadStream(file), response);
  }
  const server = createServer((request, response) => answer(request, response).catch(() => response.destroy()));
  await once(server.listen(port, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}/`, close: () => server.close().closeAllConnections() };
}

import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

const digest = (kind, ...parts) => parts.reduce((hash, part) => hash.update(part), createHash(kind)).digest("hex");

export const filesIn = (folder) =>
  Object.fromEntries(
    readdirSync(folder, { recursive: true })
      .filter((name) => statSync(join(folder, name)).isFile())
      .map((name) => [name.replaceAll("\\", "/"), readFileSync(join(folder, name))]),
  );

async function listen(t, answer) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => server.close().closeAllConnections();
  t.after(close);
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

function send({ headers }, response, bytes) {
  const start = Number(/^bytes=(\d+)-$/.exec(headers.range ?? "")?.[1] ?? 0);
  response.writeHead(start ? 206 : 200, { "content-length": bytes.length - start }).end(bytes.subarray(start));
}

/**
 * A model hub on this machine. Like the real one it serves small files itself, and redirects to another origin for
 * weights. `intercept(request, response, bytes)` may answer in the place of either, and then returns true.
 */
export async function mockHub(t) {
  const [models, blobs] = [new Map(), new Map()];
  const answerWith = (server, answer) => (request, response) => {
    const { method, url, headers } = request;
    hub.requests.push({ server, method, url: decodeURIComponent(url), authorization: headers.authorization });
    response.setHeader("access-control-allow-origin", "*").setHeader("access-control-expose-headers", "*");
    if (!hub.intercept?.(request, response, blobs.get(url))) answer(request, response);
  };

  function resolve(request, response) {
    const [, id, revision, name] = /^\/(.+)\/resolve\/([^/]+)\/(.+)$/.exec(request.url).map(decodeURIComponent);
    const fail = (status, code) => response.writeHead(status, { "x-error-code": code }).end();
    if (!models.has(id)) return fail(401, "RepoNotFound");
    if (!models.get(id).has(revision)) return fail(404, "RevisionNotFound");
    const { commit, files } = models.get(id).get(revision);
    response.setHeader("x-repo-commit", commit);
    if (!Object.hasOwn(files, name)) return fail(404, "EntryNotFound");
    const bytes = Buffer.from(files[name]);
    if (!/\.(safetensors|bin)$/.test(name))
      return send(request, response.setHeader("etag", `"${digest("sha1", `blob ${bytes.length}\0`, bytes)}"`), bytes);
    const etag = digest("sha256", bytes);
    blobs.set(`/${etag}`, bytes);
    const headers = { location: `${store.url}/${etag}`, "x-linked-etag": `"${etag}"`, "x-linked-size": bytes.length };
    response.writeHead(302, headers).end();
  }

  const store = await listen(
    t,
    answerWith("store", (request, response) => send(request, response, blobs.get(request.url))),
  );
  const hub = {
    ...(await listen(t, answerWith("hub", resolve))),
    requests: [],
    intercept: undefined,
    /** Commits `files` to a branch, and gives the commit. */
    publish(id, files, branch = "main") {
      const commit = digest("sha1", ...Object.entries(files).flat());
      models.set(id, (models.get(id) ?? new Map()).set(branch, { commit, files }).set(commit, { commit, files }));
      return commit;
    },
    /** The names of the files that were fetched since the last call. */
    downloaded: () =>
      hub.requests
        .splice(0)
        .filter(({ server, method }) => server === "hub" && method === "GET")
        .map(({ url }) => url.replace(/^.*\/resolve\/\w+\//, ""))
        .sort(),
  };
  return hub;
}

/** Makes `variables` the only ones that steer the hub's client, until the test `t` ends. */
export function useVariables(t, variables) {
  const isOurs = (name) => /^(HF_|HUGGING|TRANSFORMERS_|XDG_CACHE_HOME$)/.test(name);
  const ours = () => Object.entries(process.env).filter(([name]) => isOurs(name));
  function set(entries) {
    for (const [name] of ours()) delete process.env[name];
    Object.assign(process.env, Object.fromEntries(entries));
  }
  const before = ours();
  set(Object.entries(variables));
  t.after(() => set(before));
}

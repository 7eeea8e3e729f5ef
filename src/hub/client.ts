// The hub's HTTP protocol: what a file is, and its bytes.

import { setTimeout as sleep } from "node:timers/promises";
import { DownloadError } from "../base/errors.js";
import { type Revision, urlOf } from "./repository.js";
import type { Settings } from "./settings.js";

/** What the hub says of a file. */
export interface Metadata {
  /** The commit that the revision stands for. A mirror may leave it out for a file that it lacks. */
  readonly commit?: string;
  /** Names the contents, as a rule by their digest. Missing if there is no such file. */
  readonly etag?: string;
  readonly size?: number;
}

/** A failure of the hub or of the way there. Its message is a clause, and never holds the token or a signed URL. */
export class HubError extends DownloadError {
  /** `passing` may go by itself; `revision` says that the model has no such revision. */
  readonly kind: "passing" | "revision" | "lasting";

  constructor(message: string, kind: HubError["kind"] = "lasting") {
    super(message);
    this.kind = kind;
  }
}

/** Milliseconds before each new try. The first is for a connection that the server closed while it lay idle. */
const PAUSES = [0, 200, 800];
const MOST_REDIRECTS = 10;

/** Commits and ETags become the names of files. */
export const isPlainName = (name: string): boolean => /^\w[\w.-]{0,127}$/.test(name);

const isRedirect = ({ status, headers }: Response): boolean => status >= 300 && status < 400 && headers.has("location");
const sizeIn = (header: string | null): number | undefined => (/^\d+$/.test(header ?? "") ? Number(header) : undefined);

export class Client {
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** A caller that can do without the answer need not be `patient` with a hub that fails. */
  async metadata(model: Revision, name: string, { patient = true } = {}): Promise<Metadata> {
    for (let tries = 0; ; tries++) {
      const signal = AbortSignal.timeout(this.#settings.metadataTimeout);
      try {
        return this.#readMetadata(model, await this.#request(model, name, { method: "HEAD", signal }));
      } catch (error) {
        if (signal.aborted) throw this.#silence("HF_HUB_ETAG_TIMEOUT");
        await this.#pauseOrThrow(error, patient || tries === 0 ? PAUSES[tries] : undefined);
      }
    }
  }

  /** The bytes of a file, with its size if that is told. A transfer that breaks goes on where it was. */
  async *bytes(model: Revision, name: string): AsyncGenerator<{ chunk: Uint8Array; size?: number }> {
    let [position, tries] = [0, 0];
    let size: number | undefined;
    for (;;) {
      const stalled = new AbortController();
      const timer = setTimeout(() => stalled.abort(), this.#settings.downloadTimeout);
      try {
        const headers = position > 0 ? { range: `bytes=${position}-` } : undefined;
        const [response] = await this.#request(model, name, { signal: stalled.signal, headers });
        if (!response.ok) throw this.#refusal(model, response);
        if (position === 0) size = sizeIn(response.headers.get("content-length"));
        else if (response.status !== 206) throw new HubError(`the connection broke after ${position} bytes`);
        for await (const chunk of response.body ?? []) {
          [position, tries] = [position + chunk.length, 0];
          yield { chunk, size };
          timer.refresh();
        }
        return;
      } catch (error) {
        const failure = stalled.signal.aborted ? this.#silence("HF_HUB_DOWNLOAD_TIMEOUT") : error;
        await this.#pauseOrThrow(failure, PAUSES[tries++]);
      } finally {
        clearTimeout(timer);
        stalled.abort();
      }
    }
  }

  /** The responses on the way to a file, the last one first. The token goes to the hub's origin alone. */
  async #request(
    model: Revision,
    name: string,
    init: { method?: "HEAD"; signal: AbortSignal; headers?: Record<string, string> },
  ): Promise<Response[]> {
    const { endpoint, token } = this.#settings;
    let url = new URL(`${urlOf(endpoint, model)}/${name.split("/").map(encodeURIComponent).join("/")}`);
    const [{ origin }, responses] = [url, [] as Response[]];
    while (responses.length <= MOST_REDIRECTS) {
      const headers = new Headers({ ...init.headers, "user-agent": "fulmen", "accept-encoding": "identity" });
      if (token && url.origin === origin) headers.set("authorization", `Bearer ${token}`);
      const response = await fetch(url, { ...init, headers, redirect: "manual" });
      responses.unshift(response);
      // The hub describes a large file as it points to where that is stored.
      if (!isRedirect(response) || (init.method === "HEAD" && response.headers.has("x-linked-etag"))) return responses;
      await response.body?.cancel();
      url = new URL(response.headers.get("location") as string, url);
    }
    throw new HubError(`the hub at ${endpoint} redirects without end`);
  }

  #readMetadata(model: Revision, responses: Response[]): Metadata {
    const [last] = responses;
    const commit = responses.map(({ headers }) => headers.get("x-repo-commit")).find(Boolean) ?? undefined;
    const isMissing = last.status === 404 && (last.headers.get("x-error-code") ?? "EntryNotFound") === "EntryNotFound";
    if (isMissing) return commit && isPlainName(commit) ? { commit } : {};
    if (!last.ok && !isRedirect(last)) throw this.#refusal(model, last);
    const etag = (last.headers.get("x-linked-etag") ?? last.headers.get("etag"))?.replace(/^(W\/)?"|"$/g, "");
    if (!isPlainName(commit ?? "") || !isPlainName(etag ?? ""))
      throw new HubError(`${this.#settings.endpoint} does not answer as a hub does; check HF_ENDPOINT and any proxy`);
    const size = last.headers.get("x-linked-size") ?? (last.ok ? last.headers.get("content-length") : null);
    return { commit, etag, size: sizeIn(size) };
  }

  #refusal({ id, revision }: Revision, { status, headers }: Response): HubError {
    const { endpoint, token } = this.#settings;
    const code = headers.get("x-error-code");
    const access = token ? "check that your token is valid and may read it" : "set HF_TOKEN to an access token";
    if (code === "RevisionNotFound")
      return new HubError(`its revision "${revision}" is no branch, tag or commit at ${endpoint}/${id}`, "revision");
    if (code === "GatedRepo")
      return new HubError(`the model of that name is gated: ask for access at ${endpoint}/${id}, and ${access}`);
    if (code === "RepoNotFound" || status === 401 || status === 403)
      return new HubError(
        `the hub at ${endpoint} shows no model of that name (${status}): check the spelling; if it is private, ${access}`,
      );
    const isPassing = status === 429 || status >= 500;
    const advice = isPassing ? "; try again later" : "";
    return new HubError(`the hub at ${endpoint} answered ${status}${advice}`, isPassing ? "passing" : "lasting");
  }

  #silence(variable: string): HubError {
    return new HubError(`the hub at ${this.#settings.endpoint} was silent for longer than ${variable}`, "passing");
  }

  async #pauseOrThrow(error: unknown, pause: number | undefined): Promise<void> {
    const { code, message } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    const failure =
      error instanceof HubError
        ? error
        : new HubError(`the connection to ${this.#settings.endpoint} failed (${code ?? message})`, "passing");
    if (failure.kind !== "passing" || pause === undefined) throw failure;
    await sleep(pause);
  }
}

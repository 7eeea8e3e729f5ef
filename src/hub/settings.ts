// The environment variables that Python's huggingface_hub reads, with its defaults.

import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { UsageError } from "../base/errors.js";
import { PUBLIC_ENDPOINT } from "./repository.js";

export interface Settings {
  readonly endpoint: string;
  readonly cache: string;
  readonly token: string | undefined;
  /** The variable that forbids requests, if one does. */
  readonly offlineBy: string | undefined;
  readonly showsProgress: boolean;
  /** Milliseconds to wait for what a file is. */
  readonly metadataTimeout: number;
  /** Milliseconds to wait for its next bytes. */
  readonly downloadTimeout: number;
}

/** A timer that is set for longer fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;
const isOn = (name: string): boolean => /^(1|on|yes|true)$/i.test(variable(name) ?? "");

/** A path from a `.env` file or a Dockerfile has not been through a shell. */
const pathIn = (name: string): string | undefined =>
  variable(name)
    ?.replace(/^~(?=$|[/\\])/, homedir)
    .replace(/\$(?:(\w+)|\{(\w+)\})/g, (text, bare, braced) => process.env[bare ?? braced] ?? text);

function timeoutIn(name: string): number {
  const seconds = Number(variable(name) ?? 0);
  if (!(seconds >= 0))
    throw new UsageError(`${name} must be a number of seconds, but is ${JSON.stringify(variable(name))}`);
  return Math.min(Math.ceil((seconds || 10) * 1000), LONGEST_TIMER);
}

function readEndpoint(): string {
  const endpoint = variable("HF_ENDPOINT") ?? PUBLIC_ENDPOINT;
  if (!/^https?:\/\/[^/@]+(\/|$)/i.test(endpoint) || !URL.canParse(endpoint))
    throw new UsageError(`HF_ENDPOINT must be a URL such as ${PUBLIC_ENDPOINT}, without a user or password`);
  return endpoint.replace(/\/+$/, "");
}

async function readToken(home: string): Promise<string | undefined> {
  if (isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return undefined;
  const file = pathIn("HF_TOKEN_PATH") ?? join(home, "token");
  const given = variable("HF_TOKEN") ?? variable("HUGGING_FACE_HUB_TOKEN");
  const token = given ?? (await readFile(file, "utf8").catch(() => "")).trim();
  // `fetch` would refuse it too, but quote it.
  if (/[^!-~]/.test(token))
    throw new UsageError(`${given ? "HF_TOKEN" : file} must hold an access token and nothing else`);
  return token || undefined;
}

export async function readSettings(): Promise<Settings> {
  const home = pathIn("HF_HOME") ?? join(pathIn("XDG_CACHE_HOME") ?? join(homedir(), ".cache"), "huggingface");
  return {
    endpoint: readEndpoint(),
    cache: resolve(pathIn("HF_HUB_CACHE") ?? pathIn("HUGGINGFACE_HUB_CACHE") ?? join(home, "hub")),
    token: await readToken(home),
    offlineBy: ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].find(isOn),
    showsProgress: !isOn("HF_HUB_DISABLE_PROGRESS_BARS"),
    metadataTimeout: timeoutIn("HF_HUB_ETAG_TIMEOUT"),
    downloadTimeout: timeoutIn("HF_HUB_DOWNLOAD_TIMEOUT"),
  };
}

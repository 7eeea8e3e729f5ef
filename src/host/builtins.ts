// The modules of Node that take milliseconds to load. Many programs never need them, so they are loaded on first use.

import { createRequire } from "node:module";
import { UnavailableError } from "../base/errors.js";

const require = createRequire(import.meta.url);

export const nodeCrypto = (): typeof import("node:crypto") => require("node:crypto");
export const nodeV8 = (): typeof import("node:v8") => require("node:v8");
export const nodeWorkers = (): typeof import("node:worker_threads") => require("node:worker_threads");

/** The path of an optional package's entry, for a worker to load. */
export function resolvePackage(name: string): string {
  try {
    return require.resolve(name);
  } catch (cause) {
    throw new UnavailableError(`the package ${name} is needed for this, and was not found: npm install ${name}`, {
      cause,
    });
  }
}

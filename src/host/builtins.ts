// The modules of Node that take milliseconds to load. Many programs never need them, so they are loaded on first use.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

export const nodeCrypto = (): typeof import("node:crypto") => require("node:crypto");
export const nodeV8 = (): typeof import("node:v8") => require("node:v8");
export const nodeWorkers = (): typeof import("node:worker_threads") => require("node:worker_threads");

// What is loaded on first use: Node's own modules that take milliseconds to load, and packages with native code.
// This file may be part of an application's bundle, of either format, far from where it was installed.

import Module from "node:module";
import { isAbsolute } from "node:path";
import { UnavailableError } from "../base/errors.js";

/** Bun and Deno have Node's modules too, but not all that lies beneath them. */
export const isNode = !process.versions.bun && !process.versions.deno;

/** Some bundlers give this module the path that it had at their build, so packages are also sought from the program. */
function startingPoints(): string[] {
  const own = typeof __filename === "string" ? __filename : undefined;
  const points = [import.meta.url, own, process.argv[1]];
  return points.filter((point): point is string => !!point && (point.startsWith("file:") || isAbsolute(point)));
}

let loaders: NodeJS.Require[] | undefined;

/** A bundler would follow a plain call of `createRequire`, and fail at the binaries that it leads to. */
function requires(): NodeJS.Require[] {
  loaders ??= startingPoints().map((point) => Reflect.apply(Module.createRequire, Module, [point]));
  return loaders;
}

export const nodeCrypto = (): typeof import("node:crypto") => requires()[0]("node:crypto");
export const nodeV8 = (): typeof import("node:v8") => requires()[0]("node:v8");
export const nodeWorkers = (): typeof import("node:worker_threads") => requires()[0]("node:worker_threads");

/** The path of an installed package's entry. */
export function resolvePackage(name: string): string {
  for (const loader of requires()) {
    try {
      return loader.resolve(name);
    } catch {
      // It may be found from a later point.
    }
  }
  throw new UnavailableError(
    `the package ${name} was not found; run npm install ${name} beside the program or its bundle`,
  );
}

export function requirePackage(name: string): unknown {
  const path = resolvePackage(name);
  try {
    return requires()[0](path);
  } catch (cause) {
    const [reason] = String((cause as Error).message).split("\n");
    throw new UnavailableError(`the package ${name} could not be loaded: ${reason}`, { cause });
  }
}

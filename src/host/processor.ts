// The processor that this process runs on, and how much of it the process may use.

import * as fs from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { posix } from "node:path";
import { environment } from "../base/environment.js";
import { UsageRangeError } from "../base/errors.js";

/** The words of a file of the kernel's, or none if it is not there. */
function wordsOf(path: string): string[] {
  return fs.existsSync(path) ? fs.readFileSync(path, "latin1").trim().split(/\s+/) : [];
}

/** In cores. Version 2 of control groups has quota and period in one file. No quota is "max" there, and else -1. */
function quotaIn(folder: string): number {
  const files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
  const [quota, period] = files.flatMap((name) => wordsOf(`${folder}/${name}`)).map(Number);
  return quota > 0 && period > 0 ? quota / period : Infinity;
}

/** The cores' worth of time that the process's control groups allow it, on the system whose files are under `root`. */
export function cpuQuota(root = ""): number {
  let least = Infinity;
  try {
    for (const line of fs.readFileSync(`${root}/proc/self/cgroup`, "latin1").split("\n")) {
      const [, controllers, group] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
      if (controllers !== "" && !controllers?.split(",").includes("cpu")) continue;
      // Each enclosing group limits it too. A container may be told its group's whole path, but see it as the top one.
      for (let path = posix.normalize(group); ; path = posix.dirname(path)) {
        least = Math.min(least, quotaIn(`${root}/sys/fs/cgroup${controllers && "/cpu"}${path}`));
        if (path === "/") break;
      }
    }
  } catch {
    // Only Linux has them, and a sandbox may hide them.
  }
  return least;
}

let cores: number | undefined;

/** More threads than a container's quota would spend it early in each period, and then all stand still. */
export function usableCores(): number {
  cores ??= Math.min(availableParallelism(), Math.ceil(cpuQuota()));
  return cores;
}

/** How many threads the CPU's kernels use until the program says otherwise. */
export function defaultThreads(): number {
  const setting = environment("FULMEN_NUM_THREADS");
  if (setting === undefined) return usableCores();
  if (/^[1-9]\d*$/.test(setting)) return Number(setting);
  throw new UsageRangeError(`FULMEN_NUM_THREADS is "${setting}", but must be a whole number of at least 1`);
}

/** The model and the features of the processor, which decide what `-march=native` means. */
export function describeProcessor(): string {
  try {
    // The first will do; listing hundreds takes long.
    const start = Buffer.alloc(8192);
    const file = fs.openSync("/proc/cpuinfo", "r");
    fs.readSync(file, start);
    fs.closeSync(file);
    const lines = start.toString("latin1").split("\n\n")[0].split("\n");
    return lines.filter((line) => /^(model|flags|Features|CPU part|isa)/.test(line)).join("\n");
  } catch {
    return cpus()[0]?.model ?? "";
  }
}

/** The macros of x86's extensions that a compiler may use unasked. Others, such as AES and AMX, need intrinsics. */
const EXTENSION_MACRO =
  /^#define __(S?SSE\d(?:_\d|A)?|AVX\w*|FMA4?|F16C|BMI2?|LZCNT|POPCNT|MOVBE|GFNI|XOP|TBM|APX_F)__ /gm;
/** Where Linux has another name for one. */
const LINUX_NAMES: Readonly<Record<string, string>> = { sse3: "pni", bmi: "bmi1", lzcnt: "abm" };

const gist = (name: string): string => name.replaceAll("_", "").toLowerCase();

/** The extensions of x86 that a compiler with these predefined macros may use. */
export const extensionsIn = (macros: string): string[] =>
  [...macros.matchAll(EXTENSION_MACRO)].map(([, name]) => gist(name)).sort();

/** Those of `extensions` that the description of a processor does not list. */
export function lackedBy(processor: string, extensions: readonly string[]): string[] {
  const flags = new Set(/^flags\s*:(.*)/m.exec(processor)?.[1].split(" ").map(gist));
  return extensions.filter((name) => !flags.has(LINUX_NAMES[name] ?? name));
}

// Finds the system's C compiler and runs it. With a warm disk cache no process is started.

import * as fs from "node:fs";
import { cpus } from "node:os";
import { delimiter, join } from "node:path";
import { environment } from "../base/environment.js";
import { UnavailableError } from "../base/errors.js";
import { cacheKey, findCached, scratchFolder, storeCached } from "./disk-cache.js";
import { ffi } from "./ffi.js";
import { Subprocess } from "./process.js";
import { type CpuTarget, targetOf } from "./vector-units.js";

export type Library = ReturnType<ReturnType<typeof ffi>["load"]>;

const CODE_FLAGS = [
  "-O2",
  "-std=gnu11",
  "-D_GNU_SOURCE",
  ...(process.arch === "x64" ? ["-march=native"] : []),
  "-ffp-contract=off",
  "-fwrapv",
  "-fno-math-errno",
  "-fno-strict-aliasing",
  "-fPIC",
  "-pipe",
  "-w",
];

/** These take a third of GCC's time. The flags above still say what each operation means, so results are the same. */
const DRAFT_FLAGS = ["-Og"];

/** A library may call what Node.js itself exports, which the linker of macOS has to be told. */
const LINK_FLAGS = [
  "-shared",
  "-pthread",
  "-lm",
  ...(process.platform === "darwin" ? ["-undefined", "dynamic_lookup"] : []),
];

/** There is no C compiler, or it failed. */
export class CompilerError extends UnavailableError {}

function findProgram(name: string): string {
  const folders = (environment("PATH") ?? "").split(delimiter);
  for (const path of name.includes("/") ? [name] : folders.map((folder) => join(folder, name))) {
    try {
      fs.accessSync(path, fs.constants.X_OK);
      if (fs.statSync(path).isFile()) return path;
    } catch {
      // It may be in a later folder.
    }
  }
  throw new CompilerError(`the C compiler "${name}" was not found`);
}

/** Changes when the program is replaced. */
function programIdentity(path: string): string {
  const { size, mtimeMs } = fs.statSync(path);
  return `${fs.realpathSync(path)} ${size} ${mtimeMs}`;
}

/** The model and the features of the CPU, which decide what `-march=native` means. */
function cpuIdentity(): string {
  try {
    // The first processor will do; listing hundreds takes long.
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

let runCount = 0;

/** One run of the compiler, which starts at once and goes on in the background. */
export class CompilerRun {
  readonly #folder: string;
  readonly #process: Subprocess;

  constructor(command: readonly string[], source: string, flags: readonly string[]) {
    try {
      this.#folder = join(scratchFolder(), `build-${runCount++}`);
      fs.mkdirSync(this.#folder);
      const [input, output, log] = ["source.c", "output", "log"].map((name) => join(this.#folder, name));
      fs.writeFileSync(input, source);
      const variables = { ...process.env, TMPDIR: this.#folder };
      this.#process = new Subprocess([...command, input, "-o", output, ...flags], variables, log);
    } catch (cause) {
      throw new CompilerError(`the C compiler could not be run: ${(cause as Error).message}`, { cause });
    }
  }

  hasEnded(): boolean {
    return this.#process.hasEnded();
  }

  /** Waits, and gives the file that the compiler wrote. Call it once. */
  output(): Uint8Array {
    const output = join(this.#folder, "output");
    try {
      if (this.#process.wait() && fs.existsSync(output)) return fs.readFileSync(output);
      const log = fs.readFileSync(join(this.#folder, "log"), "utf8");
      throw new CompilerError(`the C compiler failed: ${log.slice(0, 2000).trim() || "it gave no reason"}`);
    } finally {
      fs.rmSync(this.#folder, { recursive: true, force: true });
    }
  }
}

export class Toolchain {
  readonly target: CpuTarget;
  /** The program, without its flags. */
  readonly name: string;
  /** Whether a draft saves much time. Clang does nearly all of its work at any level that optimizes. */
  readonly makesDrafts: boolean;
  readonly #command: readonly string[];
  readonly #identity: string;

  /** `setting` is a program, perhaps after a wrapper such as `ccache`, and then flags, which override ours. */
  constructor(setting: string) {
    if (process.platform === "win32") throw new CompilerError("native kernels need a POSIX system");
    const words = fs.existsSync(setting) ? [setting] : setting.trim().split(/\s+/);
    const firstFlag = words.findIndex((word, position) => position > 0 && word.startsWith("-"));
    const flags = firstFlag < 0 ? [] : words.splice(firstFlag);
    const programs = words.map(findProgram);
    this.name = programs.join(" ");
    this.#command = [...programs, ...CODE_FLAGS, ...flags];
    this.#identity = cacheKey(...programs.map(programIdentity), ...this.#command, ...LINK_FLAGS, cpuIdentity());
    const macros = this.#predefinedMacros();
    this.target = targetOf(macros);
    this.makesDrafts = !macros.includes("#define __clang__ ");
  }

  /** The key, in the disk cache, of what this compiler makes of `source` on this CPU. */
  keyOf(source: string, isDraft = false): string {
    return cacheKey(this.#identity, source, ...(isDraft ? DRAFT_FLAGS : []));
  }

  /** Starts to build a shared library. */
  build(source: string, isDraft = false): CompilerRun {
    return new CompilerRun(this.#command, source, [...(isDraft ? DRAFT_FLAGS : []), ...LINK_FLAGS]);
  }

  #predefinedMacros(): string {
    const key = cacheKey(this.#identity, "predefined", "macros");
    let macros = findCached(key)?.bytes;
    if (macros === undefined) {
      macros = new CompilerRun(this.#command, "", ["-E", "-dM"]).output();
      storeCached([key], macros);
    }
    return new TextDecoder().decode(macros);
  }
}

let system: Toolchain | CompilerError | undefined;

/** The compiler that `CC` names, or else `cc`. Throws a `CompilerError` if that does not work. */
export function systemToolchain(): Toolchain {
  try {
    system ??= new Toolchain(environment("CC") ?? "cc");
  } catch (error) {
    if (!(error instanceof CompilerError)) throw error;
    system = error;
  }
  if (system instanceof CompilerError) throw system;
  return system;
}

/** Loads a library that the compiler built. That fails where the cache lies on a disk that allows no programs. */
export function loadLibrary(path: string): Library {
  try {
    return ffi().load(path);
  } catch (cause) {
    throw new CompilerError(`compiled code could not be loaded: ${(cause as Error).message}`, { cause });
  }
}

/** Compiles `source`, or finds it in the disk cache. Gives `undefined` if there is no working compiler. */
export function loadSupportLibrary(source: string): Library | undefined {
  try {
    const toolchain = systemToolchain();
    const key = toolchain.keyOf(source);
    return loadLibrary(findCached(key)?.path ?? storeCached([key], toolchain.build(source).output()));
  } catch (error) {
    if (error instanceof CompilerError) return undefined;
    throw error;
  }
}

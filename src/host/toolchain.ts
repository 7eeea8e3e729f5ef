// Finds the system's C compiler and runs it. With a warm disk cache no process is started, and no compiler is needed:
// the cache has a record of the one that filled it, which gives the same keys wherever its code can run.

import * as fs from "node:fs";
import { delimiter, join } from "node:path";
import { environment } from "../base/environment.js";
import { UnavailableError } from "../base/errors.js";
import { allows, cacheKey, findCached, scratchFolder, storeCached } from "./disk-cache.js";
import { ffi, ffiObstacle } from "./ffi.js";
import { Subprocess } from "./process.js";
import { describeProcessor, extensionsIn, lackedBy } from "./processor.js";
import { type CpuTarget, targetOf, VECTOR_UNITS } from "./vector-units.js";

export type Library = ReturnType<ReturnType<typeof ffi>["load"]>;

const CODE_FLAGS = [
  "-O2",
  "-std=gnu11",
  "-D_GNU_SOURCE",
  "-ffp-contract=off",
  "-fwrapv",
  "-fno-math-errno",
  "-fno-strict-aliasing",
  "-fPIC",
  "-pipe",
  "-w",
];

/** Unless `CC` names a processor. Only AMD has SSE4a, which gains nothing and would keep a cache from serving Intel's. */
const NATIVE_FLAGS = process.arch === "x64" ? ["-march=native", "-mno-sse4a"] : [];

/** These take a third of GCC's time. The flags above still say what each operation means, so results are the same. */
const DRAFT_FLAGS = ["-Og"];

/** A library may call what Node.js itself exports, which the linker of macOS has to be told. */
const LINK_FLAGS = [
  "-shared",
  "-pthread",
  "-lm",
  ...(process.platform === "darwin" ? ["-undefined", "dynamic_lookup"] : []),
];

const GET_A_COMPILER =
  process.platform === "darwin" ? "xcode-select --install" : "apt install gcc libc6-dev, or the like";

/** There is no C compiler, or it failed. The message has the cure, where one is known. */
export class CompilerError extends UnavailableError {}

export class MissingCompilerError extends CompilerError {}

/** Splits a command as a shell does, at the spaces that no quote or backslash keeps. */
export function wordsOf(command: string): string[] {
  const words = command.match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+/g) ?? [];
  return words.map((word) =>
    word.replace(
      /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/g,
      (_, single?: string, double?: string, escaped?: string) =>
        single ?? escaped ?? (double as string).replace(/\\(["\\$`])/g, "$1"),
    ),
  );
}

function findProgram(name: string): string {
  const folders = (environment("PATH") ?? "").split(delimiter);
  const paths = name.includes("/") ? [name] : folders.map((folder) => join(folder, name));
  const found = paths.find((path) => allows(path, "X_OK") && fs.statSync(path).isFile());
  if (found !== undefined) return found;
  throw new MissingCompilerError(
    `the C compiler "${name}" was not found. Install one (${GET_A_COMPILER}), or name it in CC.`,
  );
}

/** Changes when the program is replaced. */
function programIdentity(path: string): string {
  const { size, mtimeMs } = fs.statSync(path);
  return `${fs.realpathSync(path)} ${size} ${mtimeMs}`;
}

function failureIn(log: string): CompilerError {
  const [, header] = /fatal error: '?([\w/]+\.h)'?(?:: No such file| file not found)/.exec(log) ?? [];
  if (header) return new CompilerError(`the C library's header ${header} is missing. Install it (${GET_A_COMPILER}).`);
  return new CompilerError(`the C compiler failed: ${log.slice(0, 2000).trim() || "it gave no reason"}`);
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
  output(): Buffer {
    const output = join(this.#folder, "output");
    try {
      if (this.#process.wait() && fs.existsSync(output)) return fs.readFileSync(output);
      throw failureIn(fs.readFileSync(join(this.#folder, "log"), "utf8"));
    } finally {
      fs.rmSync(this.#folder, { recursive: true, force: true });
    }
  }
}

/** What the disk cache keeps of a toolchain, for machines that have none. */
interface ToolchainRecord {
  readonly identity: string;
  readonly processor: string;
  /** What its code needs of a processor. Where that is unknown, the code runs only on the same model. */
  readonly extensions: readonly string[] | undefined;
}

/** The latest toolchain is kept for each vector unit, so one cache can serve several kinds of machine. */
const recordKey = ({ isa }: CpuTarget): string => cacheKey("toolchain", process.platform, process.arch, isa);

const textAt = (key: string): string | undefined => findCached(key)?.bytes.toString();

/** What a compiler makes for this machine, and where that is in the disk cache. */
export abstract class Toolchain {
  abstract readonly target: CpuTarget;
  /** Whether a draft saves much time. Clang does nearly all of its work at any level that optimizes. */
  abstract readonly makesDrafts: boolean;
  /** Why it can build nothing, if its compiler is not on this machine. */
  abstract readonly absence: CompilerError | undefined;
  protected abstract readonly identity: string;

  /** The key, in the disk cache, of what the compiler makes of `source`. */
  keyOf(source: string, isDraft = false): string {
    return cacheKey(this.identity, source, ...(isDraft ? DRAFT_FLAGS : []));
  }

  /** Starts to build a shared library. */
  abstract build(source: string, isDraft?: boolean): CompilerRun;

  /** Loads the library that the disk cache has under `key`, if it has one. */
  find(key: string): Library | undefined {
    const cached = findCached(key);
    return cached && this.load(cached.path);
  }

  /** Waits for a library, keeps it in the disk cache under each of `keys`, and loads it. */
  finish(run: CompilerRun, keys: readonly string[]): Library {
    const path = storeCached(keys, run.output());
    if (path !== undefined) return this.load(path);
    throw new CompilerError("compiled code could not be written to the cache or the temporary folder. Are they full?");
  }

  protected load(path: string): Library {
    try {
      return ffi().load(path);
    } catch (cause) {
      const { message } = cause as Error;
      const cure = message.includes("failed to map")
        ? " Set FULMEN_CACHE_DIR to a folder on a disk that allows programs (one without noexec)."
        : "";
      throw new CompilerError(`compiled code could not be loaded (${message}).${cure}`, { cause });
    }
  }
}

export class InstalledToolchain extends Toolchain {
  readonly target: CpuTarget;
  readonly makesDrafts: boolean;
  readonly absence = undefined;
  /** The program, without its flags. */
  readonly name: string;
  protected readonly identity: string;
  readonly #command: readonly string[];
  /** Until it is in the cache. */
  #record: string | undefined;

  /** `setting` is a program, perhaps after a wrapper such as `ccache`, and then flags, which override ours. */
  constructor(setting: string) {
    super();
    if (process.platform === "win32") throw new CompilerError("native kernels need a POSIX system, such as WSL.");
    const words = fs.existsSync(setting) ? [setting] : wordsOf(setting);
    const firstFlag = words.findIndex((word, position) => position > 0 && word.startsWith("-"));
    const flags = firstFlag < 0 ? [] : words.splice(firstFlag);
    const namesProcessor = flags.some((flag) => /^-m(arch|cpu)=/.test(flag));
    const [programs, processor] = [words.map(findProgram), describeProcessor()];
    this.name = programs.join(" ");
    this.#command = [...programs, ...CODE_FLAGS, ...(namesProcessor ? [] : NATIVE_FLAGS), ...flags];
    this.identity = cacheKey(...programs.map(programIdentity), ...this.#command, ...LINK_FLAGS, processor);
    const macros = this.#predefinedMacros();
    if (macros.includes("#define __cplusplus "))
      throw new CompilerError(`${this.name} compiles C++. Set CC to a C compiler, such as gcc or clang.`);
    this.target = targetOf(macros);
    this.makesDrafts = !macros.includes("#define __clang__ ");
    const extensions = process.arch === "x64" || !namesProcessor ? extensionsIn(macros) : undefined;
    this.#record = JSON.stringify({ identity: this.identity, processor, extensions } satisfies ToolchainRecord);
  }

  build(source: string, isDraft = false): CompilerRun {
    return new CompilerRun(this.#command, source, [...(isDraft ? DRAFT_FLAGS : []), ...LINK_FLAGS]);
  }

  /** Once its code has loaded, it is the toolchain that the cache serves where there is no compiler. */
  protected override load(path: string): Library {
    const library = super.load(path);
    const key = recordKey(this.target);
    if (this.#record && this.#record !== textAt(key)) storeCached([key], Buffer.from(this.#record));
    this.#record = undefined;
    return library;
  }

  #predefinedMacros(): string {
    const key = cacheKey(this.identity, "predefined", "macros");
    const known = textAt(key);
    if (known !== undefined) return known;
    const macros = new CompilerRun(this.#command, "", ["-E", "-dM"]).output();
    storeCached([key], macros);
    return macros.toString();
  }
}

/** One that has filled the cache, on another machine or before it was removed. */
class RecalledToolchain extends Toolchain {
  readonly makesDrafts = false;

  constructor(
    readonly target: CpuTarget,
    protected readonly identity: string,
    readonly absence: CompilerError,
  ) {
    super();
  }

  build(): never {
    throw this.absence;
  }
}

/** Of the toolchains that the cache knows, that with the widest vectors whose code this processor can run. */
function recalledToolchain(absence: CompilerError): Toolchain {
  const here = describeProcessor();
  let misfit = "";
  for (const target of VECTOR_UNITS) {
    const text = textAt(recordKey(target));
    if (text === undefined) continue;
    const { identity, processor, extensions }: ToolchainRecord = JSON.parse(text);
    const lacked = processor === here ? [] : extensions && lackedBy(here, extensions);
    if (lacked?.length === 0) return new RecalledToolchain(target, identity, absence);
    const cure = lacked
      ? 'with CC="cc -march=x86-64-v3", or another level that it has'
      : "with no -march or -mcpu in CC";
    const other = lacked ? `with ${lacked.join(", ")}, which this one lacks` : "of another model";
    misfit = ` The cache was filled for a processor ${other}: fill it ${cure}.`;
  }
  throw new CompilerError(absence.message + misfit);
}

/** Gives the `CompilerError` that `open` throws. */
function attempt(open: () => Toolchain): Toolchain | CompilerError {
  try {
    return open();
  } catch (error) {
    if (error instanceof CompilerError) return error;
    throw error;
  }
}

let system: Toolchain | CompilerError | undefined;

/** The compiler that `CC` names, or else `cc`, or else the one that filled the cache. Throws a `CompilerError` if none. */
export function systemToolchain(): Toolchain {
  const cause = ffiObstacle();
  if (cause) throw new CompilerError(cause.message, { cause });
  if (system === undefined) {
    const installed = attempt(() => new InstalledToolchain(environment("CC")?.trim() || "cc"));
    system = installed instanceof CompilerError ? attempt(() => recalledToolchain(installed)) : installed;
  }
  if (system instanceof CompilerError) throw system;
  return system;
}

/** Compiles `source`, or finds it in the disk cache. Gives `undefined` if there is no working compiler. */
export function loadSupportLibrary(source: string): Library | undefined {
  try {
    const toolchain = systemToolchain();
    const key = toolchain.keyOf(source);
    return toolchain.find(key) ?? toolchain.finish(toolchain.build(source), [key]);
  } catch (error) {
    if (error instanceof CompilerError) return undefined;
    throw error;
  }
}

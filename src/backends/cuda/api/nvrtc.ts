// NVRTC, which compiles CUDA C in this process.

import { UnavailableError } from "../../../base/errors.js";
import { ThreadedCall } from "../../../host/threaded-call.js";
import { Binder, handleFrom, intFrom, textFrom } from "./binding.js";
import { type Card, type Component, loadComponent, WINDOWS } from "./libraries.js";
import { dropOneShotHandlers } from "./signals.js";

export const NVRTC: Component = {
  title: "NVRTC",
  fileName: (major) => (WINDOWS ? `nvrtc64_${major}0_0.dll` : `libnvrtc.so.${major}`),
  companions: /^(libnvrtc-builtins\.so\.\d+\.\d+|nvrtc-builtins64_\d+\.dll)$/,
  conda: "cuda-nvrtc",
  pip: "nvidia-cuda-nvrtc",
  objection(library, { capability }) {
    const known = new Int32Array(intFrom(library.func("int nvrtcGetNumSupportedArchs(void *)")));
    library.func("int nvrtcGetSupportedArchs(void *)")(known);
    return known.includes(capability) ? undefined : `compiles only for sm_${known[0]} to sm_${known.at(-1)}`;
  },
};

export interface Compilation {
  /** Sets another thread to work on it. Resolves when that is through. */
  start(): Promise<unknown>;
  /** Whether `finish` would not wait. */
  isDone(): boolean;
  /** Gives machine code, or throws an error that holds the compiler's messages. Call it once. */
  finish(): Uint8Array;
}

export interface Compiler {
  (source: string, options: readonly string[]): Compilation;
  /** Further options that make slower code in far less time, if this version has any. */
  readonly draftOptions: readonly string[] | undefined;
}

/** This level unrolls no loops, which is where the time goes. The next, "max", compiles no faster. */
const DRAFT_OPTIONS = ["--Ofast-compile=mid"];
const FIRST_MAJOR_WITH_DRAFTS = 13;

export function loadCompiler(card: Card): Compiler {
  const library = loadComponent(NVRTC, card);
  dropOneShotHandlers();
  const binder = new Binder(library, library.func("str nvrtcGetErrorString(int)"));
  const create = binder.checked("nvrtcCreateProgram", "void *, str, str, int, void *, void *");
  const compile = { address: library.symbol("nvrtcCompileProgram"), parameters: ["uint64", "int", "const char **"] };
  const getLogSize = binder.checked("nvrtcGetProgramLogSize", "uint64, void *");
  const getLog = binder.checked("nvrtcGetProgramLog", "uint64, void *");
  const getCubinSize = binder.checked("nvrtcGetCUBINSize", "uint64, void *");
  const getCubin = binder.checked("nvrtcGetCUBIN", "uint64, void *");
  const destroy = binder.checked("nvrtcDestroyProgram", "void *");
  const getVersion = binder.checked("nvrtcVersion", "void *, void *");
  const major = intFrom((result) => getVersion(result, new Int32Array(1)));

  function finish(program: bigint, status: number, options: readonly string[]): Uint8Array {
    try {
      if (status !== 0) {
        const size = Number(handleFrom((result) => getLogSize(program, result)));
        const log = textFrom(size, (result) => getLog(program, result));
        throw new UnavailableError(`NVRTC failed with ${options.join(" ")}: ${binder.explain(status)}\n${log}`);
      }
      const cubin = new Uint8Array(Number(handleFrom((result) => getCubinSize(program, result))));
      getCubin(program, cubin);
      return cubin;
    } finally {
      destroy(BigUint64Array.of(program));
    }
  }

  const start = (source: string, options: readonly string[]): Compilation => {
    const program = handleFrom((result) => create(result, source, "kernels.cu", 0, null, null));
    const call = new ThreadedCall(compile, [program, options.length, options]);
    return {
      start: () => call.start(),
      isDone: () => call.isDone,
      finish: () => finish(program, call.finish(), options),
    };
  };
  return Object.assign(start, { draftOptions: major >= FIRST_MAJOR_WITH_DRAFTS ? DRAFT_OPTIONS : undefined });
}

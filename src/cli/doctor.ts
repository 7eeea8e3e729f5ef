// Tries each part of the machine as a program would use it. Compilers run even if the cache has their output.

import { parseArgs } from "node:util";
import THREAD_POOL from "../backends/c/native/thread-pool.c.js";
import { driver, NoGpuError } from "../backends/cuda/api/driver.js";
import { loadCompiler } from "../backends/cuda/api/nvrtc.js";
import { Gpu } from "../backends/cuda/gpu.js";
import { compilerOptions, fileText } from "../backends/cuda/modules.js";
import { environment } from "../base/environment.js";
import { UnavailableError } from "../base/errors.js";
import { ffi } from "../host/ffi.js";
import { cpuQuota } from "../host/processor.js";
import { InstalledToolchain, MissingCompilerError, systemToolchain } from "../host/toolchain.js";

import * as torch from "../index.js";
import { describeCache } from "./cache.js";

/** What this kind of machine does without, which is no fault. */
class Absence extends UnavailableError {}

function foreignCalls(): string {
  try {
    return `koffi ${ffi().version}`;
  } catch (error) {
    const cause = (error as Error).message.split("\n")[0];
    throw new UnavailableError(
      `C and CUDA are out of reach (${cause}). Install fulmen with its optional dependencies.`,
    );
  }
}

function compiler(): string {
  if (process.platform === "win32") throw new Absence("native kernels need a POSIX system, such as WSL.");
  const toolchain = systemToolchain();
  const { isa, vectorBytes } = toolchain.target;
  if (!(toolchain instanceof InstalledToolchain)) {
    const finding = `only the cache's kernels (${isa}) are native, since ${toolchain.absence?.message}`;
    const isLeftOut = toolchain.absence instanceof MissingCompilerError && !environment("CC");
    throw isLeftOut ? new Absence(finding) : new UnavailableError(finding);
  }
  // Of all sources, this one needs the most of the C library.
  toolchain.finish(toolchain.build(THREAD_POOL), []);
  return `${toolchain.name}, for ${isa} with vectors of ${8 * vectorBytes} bits`;
}

/** Runs a product with a bias and one without, and generated kernels. Between them they load every library. */
function compute(device: torch.Device): string {
  // Large enough for cuBLAS, or for the CPU's last tier.
  const side = device.startsWith("cuda") ? 640 : 448;
  const x = torch.ones([side, side], { device });
  const results = [x.mm(x).add(1), torch.nn.functional.linear(x, x, x.select(0, 0))].map((y) => y.min().item());
  if (results.some((value) => value !== side + 1))
    throw new UnavailableError(`products gave ${results}, and not ${side + 1}`);
  return torch.describeBackend(device);
}

function gpu(ordinal: number): string {
  try {
    driver();
  } catch (error) {
    throw error instanceof NoGpuError && !error.isFault ? new Absence(error.message) : error;
  }
  const card = new Gpu(ordinal);
  loadCompiler(card)(fileText(""), compilerOptions(card.capability)).finish();
  return compute(`cuda:${ordinal}`);
}

/** Few programs under Node use it, so to be without it is no fault. */
function webgpu(): string {
  try {
    torch.describeBackend("webgpu");
  } catch (error) {
    throw new Absence((error as Error).message);
  }
  return compute("webgpu");
}

function threads(): string {
  const quota = cpuQuota();
  return `${torch.getNumThreads()}${quota < Infinity ? `, under a quota of ${quota.toFixed(2)} cores` : ""}`;
}

/** Prints what `find` gives or throws, and tells whether that went well. */
function report(name: string, find: () => string): boolean {
  const print = (verdict: string, text: string) => console.log(`${verdict.padEnd(8)} ${name.padEnd(12)} ${text}`);
  try {
    print("ok", find());
    return true;
  } catch (error) {
    print(error instanceof Absence ? "absent" : "FAILED", (error as Error).message);
    if (!(error instanceof Absence)) process.exitCode = 1;
    return false;
  }
}

export function run(args: string[]): void {
  parseArgs({ args });
  report("Node.js", () => `${process.version} on ${process.platform} ${process.arch}`);
  report("threads", threads);
  report("cache", describeCache);
  const reachesC = report("native calls", foreignCalls);
  if (reachesC) report("C compiler", compiler);
  report("CPU", () => compute("cpu"));
  const gpus = reachesC ? Math.max(torch.cuda.deviceCount(), 1) : 0;
  for (let i = 0; i < gpus; i++) report(`GPU cuda:${i}`, () => gpu(i));
  report("WebGPU", webgpu);
}

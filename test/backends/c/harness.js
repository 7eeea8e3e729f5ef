// Native backends for each vector unit that this machine can run. With TEST_NEON=1 it is NEON, emulated.

import { NativeBackend } from "../../../dist/backends/c/backend.js";
import { HostHeap, HostMemory } from "../../../dist/device/memory/host.js";
import { largeBlocks } from "../../../dist/device/memory/large-blocks.js";
import { CompilerError, InstalledToolchain } from "../../../dist/host/toolchain.js";
import { EmulatedBackend } from "./emulated.js";

process.env.FULMEN_CHECK_PASSES = "1";

/** Blocks with no room to spare, so that a sanitizer sees the least step past an end. */
class ExactHeap extends HostHeap {
  allocate(bytes) {
    return new HostMemory(new ArrayBuffer(bytes), 0, bytes);
  }

  release() {}
}

export const heap = process.env.CC?.includes("-fsanitize") ? new ExactHeap() : new HostHeap(largeBlocks);

function openBackends() {
  if (process.env.TEST_NEON) return new Map([["NEON", new EmulatedBackend(heap)]]);
  const compiler = process.env.CC || "cc";
  const narrower = process.arch === "x64" ? [" -mno-avx512f", " -mno-avx"] : [];
  try {
    const toolchains = ["", ...narrower].map((flags) => new InstalledToolchain(compiler + flags));
    // More threads than most test machines have cores, so that some are late.
    return new Map(toolchains.map((toolchain) => [toolchain.target.isa, new NativeBackend(heap, toolchain, 3)]));
  } catch (error) {
    if (error instanceof CompilerError) return new Map();
    throw error;
  }
}

/** By the name of their vector unit, the widest first. */
export const BACKENDS = openBackends();

export const needsCompiler = { skip: BACKENDS.size === 0 && "there is no C compiler" };

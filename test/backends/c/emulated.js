// A backend whose C is cross-compiled for 64-bit Arm, and runs under QEMU: one process for each call.

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { NativeBackend } from "../../../dist/backends/c/backend.js";
import { addressOf } from "../../../dist/backends/c/call.js";
import { sourceFile } from "../../../dist/backends/c/unit.js";
import { scratchFolder } from "../../../dist/host/disk-cache.js";
import { ffi } from "../../../dist/host/ffi.js";
import { InstalledToolchain } from "../../../dist/host/toolchain.js";

const COMPILER = "aarch64-linux-gnu-gcc";
/** The start of a call's block, which holds more arguments than any test has. */
const CALL_BYTES = 4096;

export class EmulatedBackend extends NativeBackend {
  #live = new Set();
  #files = 0;

  constructor(heap) {
    super(heap, new InstalledToolchain(`${COMPILER} -march=armv8-a`), 1);
    this.host = join(scratchFolder(), "host");
    const source = readFileSync(new URL("emulated-host.c", import.meta.url), "utf8");
    execFileSync(COMPILER, ["-O1", "-xc", "-", "-o", this.host], { input: sourceFile([]) + source });
  }

  allocate(bytes) {
    const memory = super.allocate(bytes);
    this.#live.add(memory);
    return memory;
  }

  release(memory) {
    this.#live.delete(memory);
    super.release(memory);
  }

  /** Arm's pool can't be called from here. */
  setThreads() {}

  require(symbols) {
    const missing = [...new Set(symbols)].filter(({ run }) => !run);
    if (missing.length === 0) return;
    const library = join(scratchFolder(), `library-${this.#files++}.so`);
    const source = sourceFile(missing.map(({ name, unit }) => [name, unit]));
    writeFileSync(library, this.linker.toolchain.build(source).output());
    for (const symbol of missing) symbol.run = (address) => this.#call(library, symbol.name, address);
  }

  #call(library, name, address) {
    const memories = [...this.#live];
    const call = new Uint8Array(ffi().view(BigInt(address), CALL_BYTES));
    const parts = [call, ...memories.map((memory) => memory.range(0, memory.bytes))];
    const places = memories.flatMap((memory) => [addressOf(memory), memory.bytes].map(String));
    const args = ["-L", "/usr/aarch64-linux-gnu", this.host, library, name, ...places];
    const output = execFileSync("qemu-aarch64", args, { input: Buffer.concat(parts), maxBuffer: Infinity });
    let at = 0;
    for (const part of parts) {
      part.set(output.subarray(at, at + part.length));
      at += part.length;
    }
  }
}

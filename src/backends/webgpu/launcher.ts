// From a kernel to the function that launches it.

import type { Launch, Launcher, Memory } from "../../device/backend.js";
import type { Stream } from "../../device/stream.js";
import type { Kernel } from "../../kernel/kernel.js";
import type { Gpu, Pipeline, Shader } from "./gpu.js";
import { type RenderedKernel, renderKernel } from "./render.js";

/** Gives the record of failures that a launch reports to, or for one without checks the record that stops it. */
export type RecordFor = (launch: Launch, checks: boolean) => Memory;

/** The members of a pack start at multiples of this, as vector loads need. */
const ALIGNMENT = 16;

const shaderOf = ({ source, argumentBytes, checks, bindings }: RenderedKernel): Shader => ({
  name: "kernel",
  source,
  argumentBytes,
  bindings: [
    checks ? "storage" : "uniform",
    ...bindings.map(({ written }) => (written ? "storage" : "read-only-storage")),
  ],
});

class LoadedKernel {
  readonly #gpu: Gpu;
  readonly #rendered: RenderedKernel;
  readonly #pipeline: Pipeline;
  readonly #recordFor: RecordFor;
  /** The record, and then the kernel's bindings. */
  readonly #memories: Memory[] = [];
  /** Where each buffer starts in its pack. */
  readonly #offsets: number[] = [];

  constructor(gpu: Gpu, rendered: RenderedKernel, recordFor: RecordFor, stream: Stream) {
    this.#gpu = gpu;
    this.#rendered = rendered;
    this.#pipeline = gpu.pipeline(shaderOf(rendered), stream);
    this.#recordFor = recordFor;
  }

  /** Launches it once the bindings from `first` on have their memory. */
  launch(launch: Launch, first = 0): void {
    const { bindings, checks } = this.#rendered;
    const [gpu, memories] = [this.#gpu, this.#memories];
    for (let i = first; i < bindings.length; i++) {
      if (bindings[i].buffers.length > 1) {
        this.#launchPacked(launch, i);
        return;
      }
      memories[1 + i] = launch.buffers[bindings[i].buffers[0]];
    }
    memories[0] = this.#recordFor(launch, checks);
    const at = gpu.beginLaunch(launch.stream, this.#pipeline);
    const groups = this.#rendered.writeArguments(launch, gpu.batch.data, at, this.#offsets);
    gpu.batch.dispatch(this.#pipeline, at, memories, groups);
  }

  /** A shader binds few buffers. The others are copied into one, and back if they are written. */
  #launchPacked(launch: Launch, binding: number): void {
    const { buffers: members, written } = this.#rendered.bindings[binding];
    const [gpu, offsets, { buffers, stream }] = [this.#gpu, this.#offsets, launch];
    let bytes = 0;
    for (const member of members) {
      offsets[member] = bytes;
      bytes += ALIGNMENT * Math.ceil(buffers[member].bytes / ALIGNMENT);
    }
    stream.withScratch(gpu, bytes, (pack) => {
      for (const member of members) gpu.copy(pack, offsets[member], buffers[member], 0, buffers[member].bytes);
      this.#memories[1 + binding] = pack;
      this.launch(launch, binding + 1);
      if (written)
        for (const member of members) gpu.copy(buffers[member], 0, pack, offsets[member], buffers[member].bytes);
    });
  }
}

/** A kernel that needs packs is compiled at its first launch, which shows the buffers that are cheapest to copy. */
export function launcherOf(gpu: Gpu, kernel: Kernel, recordFor: RecordFor, stream: Stream): Launcher {
  const { limits } = gpu.adapter;
  const load = (on: Stream, bytes?: number[]) =>
    new LoadedKernel(gpu, renderKernel(kernel, limits, bytes), recordFor, on);
  let loaded = kernel.buffers.length < limits.maxStorageBuffersPerShaderStage ? load(stream) : undefined;
  return (launch) => {
    if (launch.rows === 0) return;
    loaded ??= load(
      launch.stream,
      launch.buffers.map(({ bytes }) => bytes),
    );
    loaded.launch(launch);
  };
}

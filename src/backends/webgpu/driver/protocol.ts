// What the library says to the driver, which may be on another thread. Buffers and pipelines go by numbers that the
// library picks, so that it need wait for nothing but values.

import type { BindingType } from "./api.js";

/** A WGSL module whose entry point is `main`. All of its bindings are in group 0. */
export interface Shader {
  readonly name: string;
  readonly source: string;
  /** The size of binding 0, a uniform that each launch fills: a multiple of 16. */
  readonly argumentBytes: number;
  /** Those from 1 on. */
  readonly bindings: readonly BindingType[];
}

/** The first word of each command in a batch. The comments give the words that follow. */
export const OPCODES = {
  /** The pipeline, the arguments' offset in the batch's data, three counts of workgroups, and a buffer for each binding. */
  dispatch: 0,
  /** The source and its offset, the target and its offset, and the bytes. */
  copy: 1,
  /** The buffer. */
  clear: 2,
} as const;

/** The number and the size of the buffer that holds a batch's data. */
export const [DATA_BUFFER, DATA_BYTES] = [0, 2 ** 17];

/** Commands that go to the GPU in one submit. */
export interface Commands {
  readonly words: Uint32Array;
  /** Arguments and small uploads. */
  readonly data: Uint8Array;
  /** The pipelines among them that may still be compiling. */
  readonly awaited: readonly number[];
}

/** A message that gets no answer. */
export type Order =
  | { readonly kind: "create"; readonly buffer: number; readonly bytes: number }
  | { readonly kind: "destroy"; readonly buffer: number }
  | { readonly kind: "write"; readonly buffer: number; readonly offset: number; readonly bytes: Uint8Array }
  | { readonly kind: "compile"; readonly pipeline: number; readonly shader: Shader }
  | { readonly kind: "forget"; readonly pipeline: number }
  | { readonly kind: "submit"; readonly commands: Commands };

/** All three are multiples of 4. */
export type Range = readonly [buffer: number, offset: number, bytes: number];

/** A message that is answered with a fault, or else with any bytes that it asks for. */
export type Question =
  /** Gives an `Adapter` as JSON. */
  | { readonly kind: "open" }
  /** As `create`, but a lack of memory leaves the device usable. */
  | { readonly kind: "tryCreate"; readonly buffer: number; readonly bytes: number }
  | { readonly kind: "compiled"; readonly pipeline: number }
  /** Gives the ranges one after another, once `commands` and all before them have run. */
  | { readonly kind: "read"; readonly commands: Commands; readonly ranges: readonly Range[] }
  /** Is answered when nothing is under way. The driver's thread then stays out of WebGPU's code for a while. */
  | { readonly kind: "pause" };

export interface Fault {
  readonly cause: "package" | "adapter" | "memory" | "lost" | "shader" | "refused";
  readonly message: string;
}

/** Takes the bytes of an answer, which last only for the call. */
export type Receive = (bytes: Uint8Array) => void;

export const bytesIn = (ranges: readonly Range[]): number => ranges.reduce((sum, [, , bytes]) => sum + bytes, 0);

export const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "minUniformBufferOffsetAlignment",
] as const;

export interface Adapter {
  readonly name: string;
  /** Whether it runs on the CPU. */
  readonly isSoftware: boolean;
  readonly limits: Readonly<Record<(typeof LIMITS)[number], number>>;
  /** The optional features that shaders may enable. */
  readonly features: readonly string[];
  readonly subgroupSizes: readonly [least: number, most: number];
}

/** A question for another thread, whose answer goes into `mailbox`. A `ticket` is then sent back. */
export interface Letter {
  readonly question: Question;
  readonly mailbox: SharedArrayBuffer;
  readonly ticket?: number;
}

/** A mailbox starts with two int32, its state and a length. Then come so many bytes, which for a fault are JSON. */
export const MAILBOX = { state: 0, length: 1, start: 8, empty: 0, hasBytes: 1, hasFault: 2 } as const;

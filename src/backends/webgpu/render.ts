// From a kernel to a WGSL shader.

import { InternalError } from "../../base/errors.js";
import type { Launch } from "../../device/backend.js";
import type { Kernel } from "../../kernel/kernel.js";

export const FAILURE_BYTES = 32;

export interface RenderedKernel {
  readonly source: string;
  readonly checks: boolean;
  readonly bindings: readonly { readonly buffers: readonly number[]; readonly written: boolean }[];
  readonly argumentBytes: number;
  writeArguments(launch: Launch, target: DataView, at: number, offsets?: readonly number[]): number;
}

export function renderKernel(_kernel: Kernel, _limits: object, _bytes?: readonly number[]): RenderedKernel {
  throw new InternalError("kernels have no WGSL renderer");
}

// The launch of a kernel that makes a convolution's target.

import type { Grid } from "../../batch.js";
import { inlined } from "../epilogue.js";
import type { Field, KernelFile, Launches } from "../library.js";
import { CHANNEL, type Convolution, GROUP, hasWholeVectors } from "./geometry.js";

/** After `fields`, the kernel takes whether it stores vectors, and then an epilogue. */
export function launchForTarget(
  library: Launches,
  [file, name]: readonly [file: KernelFile, name: string],
  grid: Grid,
  fields: readonly Field[],
  { source, weight, target, bias, epilogue }: Convolution,
): void {
  const storesVectors = hasWholeVectors(target);
  const finish = epilogue && storesVectors ? inlined(epilogue, target, target.shape[GROUP] * target.shape[CHANNEL]) : undefined;
  const reads = [source.memory, weight.memory, (bias ?? weight).memory, ...(finish?.reads ?? [])];
  const writes = [target.memory, ...(finish?.writes ?? [])];
  const all = [...fields, Number(storesVectors), ...(finish?.fields ?? [0])];
  library.launch(finish?.variantOf(file) ?? file, name, grid, all, { reads, writes });
  if (epilogue && finish) epilogue.isApplied = true;
}

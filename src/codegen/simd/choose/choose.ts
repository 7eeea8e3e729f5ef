// Chooses a kernel's schedule. The choice depends on the kernel and the target alone, so results do not vary by launch.

import { isLoop, type Kernel } from "../../../kernel/kernel.js";
import { inTiles, type TileShape } from "../../analysis/tiles.js";
import { Restructured } from "../restructure.js";
import type { Schedule, SimdTarget, Vectorization, VectorLoop, Version } from "../schedule.js";
import { chooseOwnership } from "./owners.js";
import { chooseReuse } from "./reuse.js";
import { alongBestAxis, alongLoops } from "./vector-axis.js";

/** Threads part pointwise work at multiples of this many rows, so that they share no line of the cache. */
const POINTWISE_GRAIN = 64;

/**
 * More lines than this, a power of two apart, would push each other out of the second cache between their prefetch and
 * their use. In scratch memory they are padded, or they would all fall into the same few sets of the cache.
 */
const STAGED_TILE: TileShape = { side: 64, elementStride: 64 + 16, lineStride: 1 };
/** With nothing staged: a cache line of float32. Longer sides would thrash the cache where strides are powers of two. */
const PLAIN_TILE: TileShape = { ...STAGED_TILE, side: 16 };

function grainOf(kernel: Kernel, { rows }: Vectorization): Pick<Version, "grain" | "ownership"> {
  const ownership = chooseOwnership(kernel);
  if (kernel.collides) return ownership ? { ownership } : {};
  if (rows === undefined) return { grain: 1 };
  return { grain: kernel.body.some(isLoop) ? rows.lanes * rows.unroll : POINTWISE_GRAIN };
}

/** A fragment's runs start and end anywhere, and store to the cache. An epilogue's are too short to prefetch in. */
function chooseForFragment(kernel: Kernel, target: SimdTarget): Version {
  const structure = { reuse: [] };
  const vectors = alongBestAxis(new Restructured(kernel, structure), target);
  const rows: VectorLoop | undefined = vectors.rows && {
    ...vectors.rows,
    tail: vectors.rows.tail === "folded" ? "folded" : "masked",
    streamed: [],
    alignmentPeel: undefined,
    prefetches: kernel.fragment === "prologue" ? vectors.rows.prefetches : [],
  };
  return { limits: [], ...structure, ...vectors, rows, ...grainOf(kernel, vectors) };
}

export function choose(kernel: Kernel, target: SimdTarget): Schedule {
  if (kernel.fragment) return { target, versions: [chooseForFragment(kernel, target)] };
  const tile = inTiles(kernel, (staged) => (staged.length > 0 ? STAGED_TILE : PLAIN_TILE))?.shape;
  const structure = { ...(tile && { tile }), reuse: [] };
  const plain = new Restructured(kernel, structure);
  const vectors = plain.stagings.length > 0 ? alongLoops(plain, target) : alongBestAxis(plain, target);
  const general: Version = { limits: [], ...structure, ...vectors, ...grainOf(plain.kernel, vectors) };

  const reusing = vectors.rows ? undefined : chooseReuse(plain);
  if (!reusing) return { target, versions: [general] };
  const quick = { ...general, ...reusing, ...alongLoops(new Restructured(kernel, reusing), target) };
  return { target, versions: quick.limits.length > 0 ? [quick, general] : [quick] };
}

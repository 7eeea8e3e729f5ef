// Attention without dropout. Its gradient is left to the decomposition.

import type { AttentionAttributes } from "../../../composites/attention.js";
import type { Routine, Signature, Strided } from "../../../device/routine.js";
import { type Attention, type AttentionCall, attentionsOf, headWidthsOf, layoutOf } from "../../attention.js";
import type { Gpu } from "../gpu.js";
import ROWS from "../native/attention-rows.wgsl.js";
import TILES from "../native/attention-tiles.wgsl.js";
import { type Queue, routineOf } from "./queue.js";
import type { Binding } from "./variant.js";

/** A thread's sums would no longer fit its registers. */
const MOST_WIDTH = 256;
/** Up to so many queries, each has a workgroup to itself. */
const FEW_QUERIES = 4;

const BY_ROWS = { source: { name: "attention by rows", text: ROWS }, constants: { THREADS: 256, QUERIES: 1 } };
/** Tiles would take such an adapter several seconds to compile. */
const IN_SOFTWARE = { ...BY_ROWS, constants: { THREADS: MOST_WIDTH / 4, QUERIES: 1 } };
const BY_TILES = {
  source: { name: "attention by tiles", text: TILES },
  constants: { THREADS: 64, QUERIES: 32, KEYS: 32 },
};

const float = new Float32Array(1);
const floatBits = new Uint32Array(float.buffer);

function floatsOf({ dtype, memory, offset, shape, strides }: Strided, isWritten = false): Binding {
  const startsVectors = (stride: number, dim: number) => dim === 3 || shape[dim] === 1 || stride % 4 === 0;
  const isAligned = offset % 4 === 0 && shape[3] % 4 === 0 && strides.every(startsVectors);
  return { memories: [memory], isWritten, dtype, isAligned };
}

function attend(queue: Queue, work: Attention): void {
  const { query, key, value, mask, spans, out, logSumExp, batch, heads, keyHeads, queries, keys } = work;
  const { source, constants } = queue.adapter.isSoftware ? IN_SOFTWARE : queries <= FEW_QUERIES ? BY_ROWS : BY_TILES;
  float[0] = work.scale;
  const args: Record<string, number | readonly number[]> = {
    heads,
    heads_per_key: heads / keyHeads,
    queries,
    keys,
    scale: floatBits[0],
  };
  for (const [name, tensor] of Object.entries({ query, key, value, mask, spans, out, log_sum: logSumExp })) {
    args[`${name}_offset`] = tensor?.offset ?? 0;
    args[`${name}_strides`] = tensor?.strides ?? [];
  }
  queue.launch({
    source,
    constants: { ...constants, KEY_WIDTH: work.keyWidth, VALUE_WIDTH: work.valueWidth, IS_CAUSAL: work.isCausal },
    buffers: {
      query: floatsOf(query),
      key: floatsOf(key),
      value: floatsOf(value),
      mask: { memories: mask?.dtype === "bool" ? [mask.memory] : [] },
      bias: { memories: mask?.dtype === "float32" ? [mask.memory] : [], dtype: "float32" },
      spans: { memories: spans ? [spans.memory] : [] },
      out: floatsOf(out, true),
      log_sum: { memories: [logSumExp.memory], isWritten: true },
    },
    args,
    workgroups: batch * heads * Math.ceil(queries / constants.QUERIES),
  });
}

export function attention(signature: Signature<AttentionAttributes>, gpu: Gpu): Routine | undefined {
  const { operands, attributes } = signature;
  if (attributes.dropout > 0 || operands[0].dtype === "float64" || !headWidthsOf(signature, MOST_WIDTH))
    return undefined;
  const run = (queue: Queue, call: AttentionCall): void => {
    for (const work of attentionsOf(call)) attend(queue, work);
  };
  return { ...routineOf(gpu, run), layout: layoutOf(signature) };
}

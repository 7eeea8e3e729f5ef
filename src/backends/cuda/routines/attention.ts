// Flash attention and its gradients.

import { bytesPerElement, isHalf } from "../../../base/dtype.js";
import type { AttentionAttributes } from "../../../composites/attention.js";
import type { Call, Routine, Signature, Strided } from "../../../device/routine.js";
import { estimate } from "../../../ir/node.js";
import * as S from "../../../sizes/index.js";
import {
  type Attention,
  type AttentionBackwardAttributes,
  type AttentionBackwardCall,
  type AttentionCall,
  attentionBackwardOf,
  attentionOf,
  forwardOf,
  headWidthsOf,
} from "../../attention.js";
import type { Grid } from "../batch.js";
import { addressOf } from "../gpu.js";
import {
  type Chooser,
  chooserFor,
  hasVariant,
  maxWidthOf,
  STATISTICS_BYTES,
  type Variant,
} from "./attention-variants.js";
import { gridOf, type Library, THREADS } from "./library.js";

/** Keys are split until there are so many blocks for each multiprocessor. */
const BLOCKS_PER_MULTIPROCESSOR = 2;
const [MAX_SPLITS, MIN_STEPS_PER_SPLIT] = [64, 4];
/** Without tensor cores, the idle rows of a tile cost more than the decomposition's GEMVs, unless the keys are few too. */
const [FEW_QUERIES, FEW_KEYS] = [16, 64];

const SCALE = new Float32Array(1);
const SCALE_BITS = new Uint32Array(SCALE.buffer);

const startOf = (tensor?: Strided): number =>
  tensor ? addressOf(tensor.memory) + tensor.offset * bytesPerElement(tensor.dtype) : 0;

const NO_STRIDES = [0, 0, 0, 0];

/** Adds the fields of `Heads` in native/attention.cuh. */
function addHeads(fields: number[], tensor?: Strided): void {
  fields.push(startOf(tensor), ...(tensor?.strides ?? NO_STRIDES));
}

/** The fields of `Attention` there. */
function fieldsOf({ query, key, value, mask, heads, keyHeads, queries, keys, isCausal, scale }: Attention): number[] {
  const fields: number[] = [];
  for (const tensor of [query, key, value, mask]) addHeads(fields, tensor);
  SCALE[0] = scale;
  fields.push(keyHeads, heads / keyHeads, queries, keys, Number(isCausal), SCALE_BITS[0]);
  return fields;
}

/** How many blocks keep `rows` queries or keys for each head of keys. */
const blocksFor = ({ blockRows }: Variant, { batch, keyHeads }: Attention, rows: number): number =>
  batch * keyHeads * Math.ceil(rows / blockRows);

const gridFor = ({ threads, sharedBytes }: Variant, blocks: number): Grid => ({
  blocks,
  x: threads,
  y: 1,
  sharedBytes,
});

const memoriesOf = (tensors: Call["operands"]) => tensors.map(({ memory }) => memory);

function forward(library: Library, choose: Chooser, call: AttentionCall): void {
  const work = attentionOf(call);
  const { batch, heads, keyHeads, queries, keys, valueWidth, isCausal } = work;
  const variant = choose(work, [work.query, work.key, work.value]);
  const blocks = blocksFor(variant, work, (queries * heads) / keyHeads);
  const steps = Math.max(1, Math.ceil((isCausal ? Math.min(keys, queries) : keys) / variant.stepRows));
  const room = Math.floor((BLOCKS_PER_MULTIPROCESSOR * library.gpu.multiprocessors) / blocks);
  const stepsPerSplit = Math.max(MIN_STEPS_PER_SPLIT, Math.ceil(steps / Math.max(1, Math.min(room, MAX_SPLITS))));
  const [rows, splits] = [batch * heads * queries, Math.ceil(steps / stepsPerSplit)];
  const [fields, grid] = [fieldsOf(work), gridFor(variant, blocks * splits)];
  const [reads, writes] = [memoriesOf(call.operands), memoriesOf(call.results)];
  fields.push(startOf(call.results[0]), startOf(call.results[1]), rows, splits, stepsPerSplit);
  if (splits === 1) {
    fields.push(0, 0);
    library.launch(variant.file, "attention", grid, fields, { reads, writes });
    return;
  }
  library.withWorkspace([4 * rows * splits * valueWidth, 8 * rows * splits], (workspace, addresses) => {
    fields.push(...addresses);
    const sums = [workspace];
    library.launch(variant.file, "attention", grid, fields, { reads, writes: sums });
    library.launch(variant.file, "merge_splits", gridOf((rows * valueWidth) / THREADS), fields, {
      reads: sums,
      writes,
    });
  });
}

function backward(library: Library, choose: Chooser, call: AttentionBackwardCall): void {
  const work = attentionBackwardOf(call);
  const { batch, heads, keyHeads, queries, keys, cotangent, out, logSumExp, gradients } = work;
  const [variant, fields] = [choose(work, [work.query, work.key, work.value, cotangent]), fieldsOf(work)];
  addHeads(fields, cotangent);
  library.withWorkspace([STATISTICS_BYTES * batch * heads * queries], (workspace, [statistics]) => {
    fields.push(startOf(out), startOf(logSumExp), ...gradients.map(startOf), statistics);
    const uses = { reads: memoriesOf(call.operands), writes: [workspace, ...memoriesOf(call.results)] };
    const launch = (name: string, rows: number): void => {
      if (rows > 0) library.launch(variant.file, name, gridFor(variant, blocksFor(variant, work, rows)), fields, uses);
    };
    launch("query_gradient", (queries * heads) / keyHeads);
    if (gradients[1] || gradients[2]) launch("key_and_value_gradients", keys);
  });
}

/** Gives nothing to decline the forward call of `signature`, or its gradient. */
function claim<Attributes>(
  library: Library,
  signature: Signature<AttentionAttributes>,
  isBackward: boolean,
  run: (library: Library, choose: Chooser, call: Call<Attributes>) => void,
): Routine<Attributes> | undefined {
  const [{ dtype, shape }, key, , mask] = signature.operands;
  const widths = headWidthsOf(signature, maxWidthOf(dtype, isBackward));
  if (!widths) return undefined;
  if (!isHalf(dtype) && S.provesAtMost(shape[2], FEW_QUERIES) && !S.provesAtMost(key.shape[2], FEW_KEYS))
    return undefined;
  const problem = { isBackward, dtype, maskDtype: mask?.dtype, ...widths };
  if (!hasVariant(library.gpu, problem)) return undefined;
  const choose = chooserFor(library.gpu, problem);
  return {
    prepare() {
      // Operands are likely to be aligned.
      const [batch, heads, queries, keyHeads] = [...shape.slice(0, 3), key.shape[1]].map((size) => estimate(size));
      library.prefetch(choose({ batch, heads, queries, keyHeads }, []).file);
    },
    run: (call) => run(library, choose, call),
  };
}

export function attention(signature: Signature<AttentionAttributes>, library: Library): Routine | undefined {
  return claim(library, signature, false, forward);
}

export function attentionBackward(
  signature: Signature<AttentionBackwardAttributes>,
  library: Library,
): Routine | undefined {
  return signature.attributes.wanted[3] ? undefined : claim(library, forwardOf(signature), true, backward);
}

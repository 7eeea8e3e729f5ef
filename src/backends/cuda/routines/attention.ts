// Flash attention and its gradients.

import { bytesPerElement, isHalf } from "../../../base/dtype.js";
import { type AttentionAttributes, gainOf, operandsByName } from "../../../composites/attention.js";
import type { Call, Routine, Signature, Strided } from "../../../device/routine.js";
import { estimate } from "../../../ir/node.js";
import * as S from "../../../sizes/index.js";
import {
  type Attention,
  type AttentionBackward,
  type AttentionBackwardAttributes,
  attentionBackwardsOf,
  attentionsOf,
  forwardOf,
  headWidthsOf,
  layoutOf,
  thresholdOf,
} from "../../attention.js";
import { ROW_BYTES, type TensorMap } from "../api/tensor-map.js";
import type { Grid } from "../batch.js";
import { addressOf } from "../gpu.js";
import {
  type Chooser,
  chooserFor,
  hasVariant,
  maxWidthOf,
  type Problem,
  STATISTICS_BYTES,
  type Variant,
} from "./attention-variants.js";
import { gridOf, type Library, THREADS, type Uses } from "./library.js";

/** Keys are split until there are so many blocks for each multiprocessor. */
const BLOCKS_PER_MULTIPROCESSOR = 2;
const [MAX_SPLITS, MIN_STEPS_PER_SPLIT] = [64, 4];
/** Without tensor cores, the idle rows of a tile cost more than the decomposition's GEMVs, unless the keys are few too. */
const [FEW_QUERIES, FEW_KEYS] = [16, 64];

/** The keys and values of heads that are worked on side by side must stay in the L2 cache. */
const SECTION_BYTES = 3 * 2 ** 23;

const FLOAT = new Float32Array(1);
const FLOAT_BITS = new Uint32Array(FLOAT.buffer);

function bitsOf(value: number): number {
  FLOAT[0] = value;
  return FLOAT_BITS[0];
}

const startOf = (tensor?: Strided): number =>
  tensor ? addressOf(tensor.memory) + tensor.offset * bytesPerElement(tensor.dtype) : 0;

const NO_STRIDES = [0, 0, 0, 0];

/** Adds the fields of `Heads` in native/attention.cuh. */
function addHeads(fields: number[], tensor?: Strided): void {
  fields.push(startOf(tensor), ...(tensor?.strides ?? NO_STRIDES));
}

/** Under a causal mask the longest blocks of several heads go first, so that none is left to run alone at the end. */
function sectionOf({ dtype, batch, keyHeads, keys, keyWidth, valueWidth, isCausal, spans }: Attention): number {
  const bytes = batch * keyHeads * keys * (keyWidth + valueWidth) * bytesPerElement(dtype);
  return isCausal || spans ? Math.ceil((batch * keyHeads) / Math.max(1, Math.ceil(bytes / SECTION_BYTES))) : 1;
}

/** The fields of `Attention` there. */
function fieldsOf(work: Attention): number[] {
  const { heads, keyHeads, queries, keys, isCausal, scale, dropout } = work;
  const fields: number[] = [];
  for (const tensor of [work.query, work.key, work.value, work.mask, work.spans, work.seeds, work.out])
    addHeads(fields, tensor);
  fields.push(keyHeads, heads / keyHeads, queries, keys, Number(isCausal), work.batch * keyHeads, sectionOf(work));
  fields.push(bitsOf(scale), bitsOf(gainOf(dropout)), thresholdOf(dropout));
  return fields;
}

/** The fields of `Maps` there. */
function mapsOf({ hasLoaders, stepRows }: Variant, ...streamed: Strided[]): TensorMap[] {
  if (!hasLoaders) return [];
  return streamed.map((tensor) => {
    const [{ shape, strides }, elementBytes] = [tensor, bytesPerElement(tensor.dtype)];
    return {
      address: startOf(tensor),
      elementBytes,
      sizes: shape.toReversed(),
      strides: [2, 1, 0].map((dim) => (shape[dim] === 1 ? shape[3] : strides[dim])),
      box: [ROW_BYTES / elementBytes, stepRows, 1, 1],
    };
  });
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

function forward(library: Library, choose: Chooser, work: Attention, { reads, writes }: Uses): void {
  const { batch, heads, keyHeads, queries, keys, valueWidth, isCausal } = work;
  const variant = choose(work, [work.query, work.key, work.value]);
  const blocks = blocksFor(variant, work, (queries * heads) / keyHeads);
  const steps = Math.max(1, Math.ceil((isCausal ? Math.min(keys, queries) : keys) / variant.stepRows));
  const room = Math.floor((BLOCKS_PER_MULTIPROCESSOR * library.gpu.multiprocessors) / blocks);
  const stepsPerSplit = Math.max(MIN_STEPS_PER_SPLIT, Math.ceil(steps / Math.max(1, Math.min(room, MAX_SPLITS))));
  const [rows, splits] = [batch * heads * queries, Math.ceil(steps / stepsPerSplit)];
  const [fields, grid] = [
    [...mapsOf(variant, work.key, work.value), ...fieldsOf(work)],
    gridFor(variant, blocks * splits),
  ];
  fields.push(startOf(work.logSumExp), rows, splits);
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

function backward(library: Library, choose: Chooser, work: AttentionBackward, { reads, writes }: Uses): void {
  const { batch, heads, keyHeads, queries, keys, cotangent, logSumExp, gradients } = work;
  const [variant, fields] = [choose(work, [work.query, work.key, work.value, work.out, cotangent]), fieldsOf(work)];
  addHeads(fields, cotangent);
  library.withWorkspace([STATISTICS_BYTES * batch * heads * queries], (workspace, [statistics]) => {
    fields.push(startOf(logSumExp), ...gradients.map(startOf), statistics);
    const uses = { reads, writes: [workspace, ...writes] };
    const launch = (name: string, rows: number, ...streamed: Strided[]): void => {
      const grid = gridFor(variant, blocksFor(variant, work, rows));
      if (rows > 0) library.launch(variant.file, name, grid, [...mapsOf(variant, ...streamed), ...fields], uses);
    };
    launch("query_gradient", (queries * heads) / keyHeads, work.key, work.value);
    if (gradients.slice(1).some(Boolean)) launch("key_and_value_gradients", keys, work.query, cotangent);
  });
}

/** Gives nothing to decline the forward call of `signature`, or its gradient. */
function claim<Attributes, Work>(
  library: Library,
  signature: Signature<AttentionAttributes>,
  pass: Pick<Problem, "isBackward" | "hasBiasGradient">,
  partsOf: (call: Call<Attributes>) => Work[],
  run: (library: Library, choose: Chooser, work: Work, uses: Uses) => void,
): Routine<Attributes> | undefined {
  const { query, key, mask, seeds } = operandsByName(signature.operands, signature.attributes);
  const { dtype, shape } = query;
  const widths = headWidthsOf(signature, maxWidthOf(dtype, pass.isBackward));
  if (!widths) return undefined;
  const [[heads, queries], [keyHeads, keys]] = [shape.slice(-3), key.shape.slice(-3)];
  if (!isHalf(dtype) && S.provesAtMost(queries, FEW_QUERIES) && !S.provesAtMost(keys, FEW_KEYS)) return undefined;
  const problem = {
    ...pass,
    dtype,
    maskDtype: mask?.dtype,
    hasDropout: Boolean(seeds),
    ...widths,
  };
  if (!hasVariant(library.gpu, problem)) return undefined;
  const choose = chooserFor(library.gpu, problem);
  return {
    layout: pass.isBackward ? undefined : layoutOf(signature),
    prepare() {
      const batch = estimate(S.product(shape.slice(0, -3)));
      const likely = {
        batch,
        heads: estimate(heads),
        keyHeads: estimate(keyHeads),
        queries: estimate(queries),
        keys: estimate(keys),
      };
      // Operands are likely to be aligned.
      library.prefetch(choose(likely, []).file);
    },
    run(call) {
      const uses = { reads: memoriesOf(call.operands), writes: memoriesOf(call.results) };
      for (const work of partsOf(call)) run(library, choose, work, uses);
    },
  };
}

export function attention(signature: Signature<AttentionAttributes>, library: Library): Routine | undefined {
  return claim(library, signature, { isBackward: false, hasBiasGradient: false }, attentionsOf, forward);
}

export function attentionBackward(
  signature: Signature<AttentionBackwardAttributes>,
  library: Library,
): Routine | undefined {
  const pass = { isBackward: true, hasBiasGradient: Boolean(signature.attributes.wanted[3]) };
  return claim(library, forwardOf(signature), pass, attentionBackwardsOf, backward);
}

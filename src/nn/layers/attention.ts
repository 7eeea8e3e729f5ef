import { UsageRangeError, UsageTypeError } from "../../base/errors.js";
import { describe } from "../../frontend/tensor/describe.js";
import * as param from "../../frontend/tensor/parameters.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { cat } from "../../ops/shape/joining.js";
import * as F from "../functional/index.js";
import { xavierNormal_, xavierUniform_, zeros_ } from "../init.js";
import { type Arguments, PLACEMENT, positiveCount, probability, readSettings } from "../settings.js";
import { BIAS, initialize, layer, makingOf, newBias, newParameter } from "./layer.js";
import { Linear } from "./linear.js";

const ATTENTION = [
  positiveCount("embedDim"),
  positiveCount("numHeads"),
  probability("dropout").or(0),
  BIAS,
  param.flag("addBiasKv").or(false),
  param.flag("addZeroAttn").or(false),
  positiveCount("kdim").or(null),
  positiveCount("vdim").or(null),
  param.flag("batchFirst").or(false),
  ...PLACEMENT,
] as const;

const MASKING = [
  param.tensor("keyPaddingMask").or(null),
  param.flag("needWeights").or(true),
  param.tensor("attnMask").or(null),
  param.flag("averageAttnWeights").or(true),
  param.flag("isCausal").or(false),
] as const;

/** A mask as what is added to the scores. Here, unlike in `scaledDotProductAttention`, true hides a key. */
const asPenalty = (mask: Tensor, like: Tensor): Tensor =>
  mask.dtype === "bool" ? like.newZeros(mask.symShape).maskedFill(mask, -Infinity) : mask.to(like.dtype);

/** Attention with `numHeads` heads, between projections. */
export class MultiheadAttention extends layer(ATTENTION) {
  readonly #widths = [this.embedDim, this.kdim ?? this.embedDim, this.vdim ?? this.embedDim];
  readonly #isPacked = this.#widths.every((width) => width === this.embedDim);
  in_proj_weight = this.#isPacked ? newParameter(this, [3 * this.embedDim, this.embedDim]) : null;
  q_proj_weight = this.#isPacked ? null : newParameter(this, [this.embedDim, this.#widths[0]]);
  k_proj_weight = this.#isPacked ? null : newParameter(this, [this.embedDim, this.#widths[1]]);
  v_proj_weight = this.#isPacked ? null : newParameter(this, [this.embedDim, this.#widths[2]]);
  in_proj_bias = newBias(this, [3 * this.embedDim]);
  bias_k = this.addBiasKv ? newParameter(this, [1, 1, this.embedDim]) : null;
  bias_v = this.addBiasKv ? newParameter(this, [1, 1, this.embedDim]) : null;
  out_proj = new Linear(this.embedDim, this.embedDim, makingOf(this));

  constructor(...args: Arguments<typeof ATTENTION>) {
    super(...args);
    if (this.embedDim % this.numHeads !== 0)
      throw new UsageRangeError(
        `MultiheadAttention: embedDim, ${this.embedDim}, must be a multiple of numHeads, ${this.numHeads}`,
      );
    initialize(this);
  }

  /** Draws the input projections anew, and sets the biases to zero. */
  resetParameters(): void {
    for (const weight of [this.in_proj_weight, this.q_proj_weight, this.k_proj_weight, this.v_proj_weight])
      if (weight) xavierUniform_(weight);
    for (const bias of [this.in_proj_bias, this.out_proj.bias]) if (bias) zeros_(bias);
    for (const bias of [this.bias_k, this.bias_v]) if (bias) xavierNormal_(bias);
  }

  /**
   * The inputs are `[length, batch, width]`, with `batchFirst` `[batch, length, width]`, or `[length, width]`. A boolean
   * mask is true where a key is hidden. Gives the output, and the attention weights unless `needWeights` is `false`.
   */
  override forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    ...args: Arguments<typeof MASKING>
  ): [output: Tensor, weights: Tensor | null] {
    const { keyPaddingMask, needWeights, attnMask, averageAttnWeights, isCausal } = readSettings(
      "MultiheadAttention",
      MASKING,
      args,
    );
    const inputs = [query, key, value];
    if (inputs.some((x) => !(x instanceof Tensor) || x.ndim !== query.ndim || ![2, 3].includes(x.ndim)))
      throw new UsageTypeError(
        `MultiheadAttention: query, key and value must all have 2 or 3 dimensions, but are ${describe(inputs)}`,
      );
    const { numHeads, embedDim, batchFirst } = this;
    const isBatched = query.ndim === 3;
    const weights = this.in_proj_weight?.chunk(3) ?? [this.q_proj_weight, this.k_proj_weight, this.v_proj_weight];
    const [q, k, v] = inputs.map((input, i) => {
      const x = !isBatched ? input.unsqueeze(0) : batchFirst ? input : input.transpose(0, 1);
      const projected = F.linear(x, weights[i] as Tensor, this.in_proj_bias?.chunk(3)[i]);
      const extras = [
        [null, this.bias_k, this.bias_v][i],
        i > 0 && this.addZeroAttn ? x.newZeros([1, 1, embedDim]) : null,
      ];
      const all = [projected, ...extras.flatMap((extra) => extra?.expand(x.symSize(0), 1, embedDim) ?? [])];
      return cat(all, 1)
        .unflatten(2, [numHeads, embedDim / numHeads])
        .transpose(1, 2);
    });

    const extraKeys = Number(this.addBiasKv) + Number(this.addZeroAttn);
    const causal = () => q.newOnes([q.symSize(2), k.symSize(2).sub(extraKeys)], { dtype: "bool" }).triu(1);
    const masks = [
      attnMask?.ndim === 3
        ? attnMask.unflatten(0, [q.symSize(0), numHeads])
        : (attnMask ?? (isCausal ? causal() : null)),
      keyPaddingMask?.unsqueeze(-2).unsqueeze(-2),
    ].flatMap((mask) => (mask ? (extraKeys > 0 ? F.pad(mask, [0, extraKeys]) : mask) : []));
    // Attention skips the keys that a boolean mask hides.
    const isBoolean = !needWeights && masks.every(({ dtype }) => dtype === "bool");
    const terms = masks.map((mask) => (isBoolean ? mask.logicalNot() : asPenalty(mask, q)));
    const mask = terms.length > 0 ? terms.reduce((a, b) => (isBoolean ? a.logicalAnd(b) : a.add(b))) : null;
    const dropoutP = this.training ? this.dropout : 0;
    const scores = needWeights ? q.matmul(k.mT).mul((embedDim / numHeads) ** -0.5) : null;
    const shares = scores && F.dropout((mask ? scores.add(mask) : scores).softmax(-1), dropoutP);
    const mixed = shares?.matmul(v) ?? F.scaledDotProductAttention(q, k, v, mask, dropoutP);

    const output = this.out_proj.forward(mixed.transpose(1, 2).flatten(2));
    const shown = averageAttnWeights ? shares?.mean(1) : shares;
    if (!isBatched) return [output.squeeze(0), shown?.squeeze(0) ?? null];
    return [batchFirst ? output : output.transpose(0, 1), shown ?? null];
  }
}

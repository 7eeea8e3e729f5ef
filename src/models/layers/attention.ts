// Self-attention, written the plain way with the public operators.

import * as torch from "../../index.js";
import { nn, type Tensor } from "../../index.js";
import { headsOf, type ModelConfig, windowOf } from "../config/config.js";
import { rotaryFrequencies } from "../config/rope.js";
import { heldPositions, type Past, withPast } from "./cache.js";
import { type Norm, norm, type Plan, type Projection, projection } from "./parts.js";

/** The angles by which rotary embeddings turn the queries and keys at each position. */
interface Rotation {
  readonly cos: Tensor;
  readonly sin: Tensor;
}

/** What all layers know of the tokens of a call. */
export interface Context {
  readonly rotation: Rotation | null;
  /** `[batch, length]` with the past tokens, false for padding. */
  readonly isToken: Tensor | null;
  readonly past: Past | null;
}

/** How the heads of the tokens at `positions` are turned, if the model has rotary embeddings. */
export function rotationAt(positions: Tensor, config: ModelConfig, dtype: torch.DType): Rotation | null {
  const { ropeTheta, ropeScaling = null } = config;
  if (ropeTheta === undefined) return null;
  const frequencies = rotaryFrequencies(ropeTheta, ropeScaling, headsOf(config).headDim);
  const angles = positions
    .unsqueeze(1)
    .unsqueeze(3)
    .mul(torch.tensor(frequencies, { device: positions.device }));
  const gain = ropeScaling?.ropeType === "yarn" ? ropeScaling.attentionFactor : 1;
  return { cos: angles.cos().mul(gain).to(dtype), sin: angles.sin().mul(gain).to(dtype) };
}

function rotate(x: Tensor, rotation: Rotation | null): Tensor {
  if (!rotation) return x;
  const [{ cos, sin }, [first, second]] = [rotation, x.chunk(2, -1)];
  return torch.cat([first.mul(cos).sub(second.mul(sin)), second.mul(cos).add(first.mul(sin))], -1);
}

/** From `[batch, length, heads * width]` to `[batch, heads, length, width]`, and back. */
export const splitHeads = (x: Tensor, width: number): Tensor =>
  x.unflatten(2, [x.size(2) / width, width]).transpose(1, 2);
export const joinHeads = (x: Tensor): Tensor => x.transpose(1, 2).flatten(2);

/** A mask of keys, `[batch, keys]`, for all heads and queries. */
export const keyMask = (isToken: Tensor | null): Tensor | null => isToken?.unsqueeze(1).unsqueeze(1) ?? null;

/** Which keys each of the tokens `x` attends to. */
function visibility(x: Tensor, window: number | null, { isToken, past }: Context) {
  const { device } = x;
  if (past?.length) {
    const held =
      window && isToken ? isToken.indexSelect(1, heldPositions(past.length.add(1), window, device)) : isToken;
    return { attnMask: keyMask(held), isCausal: false };
  }
  if (!window) return { attnMask: keyMask(isToken), isCausal: true };
  const positions = torch.arange(x.symSize(1), { device });
  const isNear = positions.gt(positions.unsqueeze(1).sub(window));
  return { attnMask: keyMask(isToken)?.logicalAnd(isNear) ?? isNear, isCausal: true };
}

/** A decoder's attention, in which each token sees itself and earlier ones. */
export class CausalAttention extends nn.Module {
  // It has either the first or the three after it.
  declare readonly qkv_proj?: Projection;
  declare readonly q_proj: Projection;
  declare readonly k_proj: Projection;
  declare readonly v_proj: Projection;
  declare readonly o_proj: Projection;
  declare readonly q_norm?: Norm;
  declare readonly k_norm?: Norm;
  readonly config: ModelConfig;

  constructor(
    plan: Plan,
    readonly layer: number,
  ) {
    super();
    const { config, architecture } = plan;
    const [{ hiddenSize, numAttentionHeads, attentionBias }, { numKeyValueHeads, headDim }] = [config, headsOf(config)];
    const heads = (count: number) =>
      projection(hiddenSize, count * headDim, plan, architecture.hasQkvBias ?? attentionBias);
    this.config = config;
    if (architecture.hasGptLayers) this.qkv_proj = heads(3 * numAttentionHeads);
    else [this.q_proj, this.k_proj, this.v_proj] = [numAttentionHeads, numKeyValueHeads, numKeyValueHeads].map(heads);
    this.o_proj = projection(numAttentionHeads * headDim, hiddenSize, plan, attentionBias);
    if (architecture.hasQkNorm) [this.q_norm, this.k_norm] = [norm(plan, headDim), norm(plan, headDim)];
  }

  override forward(x: Tensor, context: Context): Tensor {
    const { config, layer } = this;
    const [{ rotation, past }, { headDim }, window] = [context, headsOf(config), windowOf(config, layer)];
    const projected =
      this.qkv_proj?.forward(x).chunk(3, 2) ?? [this.q_proj, this.k_proj, this.v_proj].map((part) => part.forward(x));
    const [q, k, v] = projected.map((part) => splitHeads(part, headDim));
    const query = rotate(this.q_norm?.forward(q) ?? q, rotation);
    const [key, value] = withPast([rotate(this.k_norm?.forward(k) ?? k, rotation), v], past, layer, window);
    const scale = config.scaleAttnWeights === false ? 1 : headDim ** -0.5;
    const mixed = nn.functional.scaledDotProductAttention(query, key, value, {
      ...visibility(x, window, context),
      scale: config.scaleAttnByInverseLayerIdx ? scale / (layer + 1) : scale,
      dropoutP: this.training ? config.attentionDropout : 0,
      enableGqa: true,
    });
    return this.o_proj.forward(joinHeads(mixed));
  }
}

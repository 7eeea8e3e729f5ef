// The transformer of "Attention Is All You Need", and its parts.

import { range } from "../../base/arrays.js";
import * as param from "../../frontend/tensor/parameters.js";
import type { SizeLike } from "../../frontend/tensor/sym-int.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { full } from "../../ops/creation/factories.js";
import { deepCopy } from "../copy.js";
import * as F from "../functional/index.js";
import { xavierUniform_ } from "../init.js";
import { Module, type Placement } from "../module.js";
import { type Arguments, PLACEMENT, positiveCount, probability, readSettings, type Settings } from "../settings.js";
import { MultiheadAttention } from "./attention.js";
import { ModuleList } from "./containers.js";
import { BIAS, initialize, layer, makingOf } from "./layer.js";
import { Linear } from "./linear.js";
import { LayerNorm } from "./normalization.js";

/** A function that is applied to each element. */
type Activation = (x: Tensor) => Tensor;

const aModule = param.kind<Module>("a module", (given) => (given instanceof Module ? given : undefined));
const aFunction = param.kind<Activation>("a function", (given) =>
  typeof given === "function" ? (given as Activation) : undefined,
);

const FEEDING = [
  positiveCount("dimFeedforward").or(2048),
  probability("dropout").or(0.1),
  param.either(param.choice("relu", "gelu"), param.either(aFunction, aModule))("activation").or("relu"),
] as const;
const NORMALIZING = [
  param.number("layerNormEps").or(1e-5),
  param.flag("batchFirst").or(false),
  param.flag("normFirst").or(false),
  BIAS,
  ...PLACEMENT,
] as const;
const BLOCK = [positiveCount("dModel"), positiveCount("nhead"), ...FEEDING, ...NORMALIZING] as const;

type Block = Module & Omit<Settings<typeof BLOCK>, "bias" | keyof Placement>;

const newAttention = (block: Block) =>
  new MultiheadAttention(block.dModel, block.nhead, block.dropout, {
    batchFirst: block.batchFirst,
    ...makingOf(block),
  });

const newNorm = (block: Block) => new LayerNorm(block.dModel, block.layerNormEps, makingOf(block));

/** `x` plus `branch` of it, with `norm` before the branch or after the sum. */
function residual({ normFirst, dropout, training }: Block, norm: LayerNorm, x: Tensor, branch: Activation): Tensor {
  const change = (input: Tensor) => F.dropout(branch(input), dropout, training);
  return normFirst ? x.add(change(norm.forward(x))) : norm.forward(x.add(change(x)));
}

function feedForward(block: TransformerEncoderLayer | TransformerDecoderLayer, x: Tensor): Tensor {
  const [{ activation }, wide] = [block, block.linear1.forward(x)];
  const active =
    activation instanceof Module
      ? (activation.forward(wide) as Tensor)
      : typeof activation === "function"
        ? activation(wide)
        : (activation === "gelu" ? F.gelu : F.relu)(wide);
  return block.linear2.forward(F.dropout(active, block.dropout, block.training));
}

type Masking = [attnMask: Tensor | null, keyPaddingMask: Tensor | null, isCausal: boolean];

/** Attention from its argument to `memory`, or else to itself. */
const attending =
  (attention: MultiheadAttention, [attnMask, keyPaddingMask, isCausal]: Masking, memory?: Tensor): Activation =>
  (x) =>
    attention.forward(x, memory ?? x, memory ?? x, { attnMask, keyPaddingMask, isCausal, needWeights: false })[0];

const mask = <const Name extends string>(name: Name) => param.tensor(name).or(null);
const hint = <const Name extends string>(name: Name) => param.flag(name).or(false);

const ENCODING = [mask("srcMask"), mask("srcKeyPaddingMask"), hint("isCausal")] as const;

/** Self-attention and then a feed-forward network, each with a residual connection and a norm. */
export class TransformerEncoderLayer extends layer(BLOCK) {
  /** The attention of the sequence to itself. */
  self_attn = newAttention(this);
  /** The feed-forward network's first layer. */
  linear1 = new Linear(this.dModel, this.dimFeedforward, makingOf(this));
  /** Its second. */
  linear2 = new Linear(this.dimFeedforward, this.dModel, makingOf(this));
  /** The norm that goes with the attention. */
  norm1 = newNorm(this);
  /** The norm that goes with the feed-forward network. */
  norm2 = newNorm(this);

  /** `src` and the masks are as for `MultiheadAttention`. */
  override forward(src: Tensor, ...args: Arguments<typeof ENCODING>): Tensor {
    const { srcMask, srcKeyPaddingMask, isCausal } = readSettings(this.constructor.name, ENCODING, args);
    const attended = residual(this, this.norm1, src, attending(this.self_attn, [srcMask, srcKeyPaddingMask, isCausal]));
    return residual(this, this.norm2, attended, (x) => feedForward(this, x));
  }
}

const DECODING = [
  mask("tgtMask"),
  mask("memoryMask"),
  mask("tgtKeyPaddingMask"),
  mask("memoryKeyPaddingMask"),
  hint("tgtIsCausal"),
  hint("memoryIsCausal"),
] as const;

/** Self-attention, attention to an encoder's output and a feed-forward network, each with a residual connection and a norm. */
export class TransformerDecoderLayer extends layer(BLOCK) {
  /** The attention of the sequence to itself. */
  self_attn = newAttention(this);
  /** The attention to the encoder's output. */
  multihead_attn = newAttention(this);
  /** The feed-forward network's first layer. */
  linear1 = new Linear(this.dModel, this.dimFeedforward, makingOf(this));
  /** Its second. */
  linear2 = new Linear(this.dimFeedforward, this.dModel, makingOf(this));
  /** The norm that goes with the first attention. */
  norm1 = newNorm(this);
  /** The norm that goes with the second. */
  norm2 = newNorm(this);
  /** The norm that goes with the feed-forward network. */
  norm3 = newNorm(this);

  /** `tgt`, the encoder's output `memory`, and the masks are as for `MultiheadAttention`. */
  override forward(tgt: Tensor, memory: Tensor, ...args: Arguments<typeof DECODING>): Tensor {
    const given = readSettings(this.constructor.name, DECODING, args);
    const toSelf = attending(this.self_attn, [given.tgtMask, given.tgtKeyPaddingMask, given.tgtIsCausal]);
    const masking: Masking = [given.memoryMask, given.memoryKeyPaddingMask, given.memoryIsCausal];
    const toMemory = attending(this.multihead_attn, masking, memory);
    const attended = residual(this, this.norm2, residual(this, this.norm1, tgt, toSelf), toMemory);
    return residual(this, this.norm3, attended, (x) => feedForward(this, x));
  }
}

const copiesOf = <T extends Module>(block: T, count: number): ModuleList<T> =>
  new ModuleList(range(count).map(() => deepCopy(block)));

const normed = (norm: Module | null, x: Tensor): Tensor => (norm ? (norm.forward(x) as Tensor) : x);

const STACK = [positiveCount("numLayers"), aModule("norm").or(null)] as const;
const ENCODER = [aModule("encoderLayer"), ...STACK] as const;
const DECODER = [aModule("decoderLayer"), ...STACK] as const;
const ENCODING_ALL = [mask("mask"), mask("srcKeyPaddingMask"), hint("isCausal")] as const;

/** `numLayers` copies of `encoderLayer`, one after another, and then any `norm`. */
export class TransformerEncoder extends Module {
  /** The copies. */
  layers: ModuleList<TransformerEncoderLayer>;
  /** What follows the last of them. */
  norm: Module | null;

  constructor(...args: Arguments<typeof ENCODER>) {
    super();
    const { encoderLayer, numLayers, norm } = readSettings(new.target.name, ENCODER, args);
    [this.layers, this.norm] = [copiesOf(encoderLayer as TransformerEncoderLayer, numLayers), norm];
  }

  /** Passes `src` through the layers, each with the same masks. */
  override forward(src: Tensor, ...args: Arguments<typeof ENCODING_ALL>): Tensor {
    const { mask: srcMask, ...others } = readSettings(this.constructor.name, ENCODING_ALL, args);
    const output = this.layers.values().reduce((x, block) => block.forward(x, { srcMask, ...others }), src);
    return normed(this.norm, output);
  }
}

/** `numLayers` copies of `decoderLayer`, one after another, and then any `norm`. */
export class TransformerDecoder extends Module {
  /** The copies. */
  layers: ModuleList<TransformerDecoderLayer>;
  /** What follows the last of them. */
  norm: Module | null;

  constructor(...args: Arguments<typeof DECODER>) {
    super();
    const { decoderLayer, numLayers, norm } = readSettings(new.target.name, DECODER, args);
    [this.layers, this.norm] = [copiesOf(decoderLayer as TransformerDecoderLayer, numLayers), norm];
  }

  /** Passes `tgt` through the layers, each with the same `memory` and masks. */
  override forward(tgt: Tensor, memory: Tensor, ...args: Arguments<typeof DECODING>): Tensor {
    const masks = readSettings(this.constructor.name, DECODING, args);
    const output = this.layers.values().reduce((x, block) => block.forward(x, memory, masks), tgt);
    return normed(this.norm, output);
  }
}

const TRANSFORMER = [
  positiveCount("dModel").or(512),
  positiveCount("nhead").or(8),
  positiveCount("numEncoderLayers").or(6),
  positiveCount("numDecoderLayers").or(6),
  ...FEEDING,
  aModule("customEncoder").or(null),
  aModule("customDecoder").or(null),
  ...NORMALIZING,
] as const;

const TRANSFORMING = [
  mask("srcMask"),
  mask("tgtMask"),
  mask("memoryMask"),
  mask("srcKeyPaddingMask"),
  mask("tgtKeyPaddingMask"),
  mask("memoryKeyPaddingMask"),
  hint("srcIsCausal"),
  hint("tgtIsCausal"),
  hint("memoryIsCausal"),
] as const;

/** An encoder, and a decoder that attends to its output. */
export class Transformer extends Module {
  /** Reads the source. */
  encoder: TransformerEncoder;
  /** Reads the target, beside what the encoder gave. */
  decoder: TransformerDecoder;

  constructor(...args: Arguments<typeof TRANSFORMER>) {
    super();
    const { numEncoderLayers, numDecoderLayers, customEncoder, customDecoder, ...block } = readSettings(
      new.target.name,
      TRANSFORMER,
      args,
    );
    const { dModel, layerNormEps, bias, device, dtype } = block;
    const norm = () => new LayerNorm(dModel, layerNormEps, { bias, device, dtype });
    this.encoder =
      (customEncoder as TransformerEncoder) ??
      new TransformerEncoder(new TransformerEncoderLayer(block), numEncoderLayers, norm());
    this.decoder =
      (customDecoder as TransformerDecoder) ??
      new TransformerDecoder(new TransformerDecoderLayer(block), numDecoderLayers, norm());
    initialize(this);
  }

  /** Draws every matrix anew, as `init.xavierUniform_` does. */
  resetParameters(): void {
    for (const parameter of this.parameters()) if (parameter.ndim > 1) xavierUniform_(parameter);
  }

  /** The decoder's output for `tgt`, given the encoder's for `src`. */
  override forward(src: Tensor, tgt: Tensor, ...args: Arguments<typeof TRANSFORMING>): Tensor {
    const { srcMask, srcKeyPaddingMask, srcIsCausal, ...masks } = readSettings("Transformer", TRANSFORMING, args);
    return this.decoder.forward(tgt, this.encoder.forward(src, srcMask, srcKeyPaddingMask, srcIsCausal), masks);
  }

  /** The mask that hides later positions: `[size, size]`, with `-Infinity` above the diagonal and 0 elsewhere. */
  static generateSquareSubsequentMask(size: SizeLike, placement: Placement = {}): Tensor {
    return full([size, size], -Infinity, placement).triu(1);
  }
}

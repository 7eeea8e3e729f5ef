import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import * as F from "../functional/index.js";
import { normal_, zeros_ } from "../init.js";
import { type Arguments, count, PLACEMENT, readSettings } from "../settings.js";
import { initialize, layer, newParameter } from "./layer.js";

const TABLE = [count("numEmbeddings"), count("embeddingDim")] as const;
const PADDING_IDX = param.int("paddingIdx").or(null);
const LIMITS = [
  param.number("maxNorm").or(null),
  param.number("normType").or(2),
  param.flag("scaleGradByFreq").or(false),
] as const;
const SPARSE = param.flag("sparse").or(false);

function resetTable({ weight, paddingIdx }: Embedding | EmbeddingBag): void {
  normal_(weight);
  if (paddingIdx !== null) zeros_(weight.detach().index(paddingIdx));
}

const EMBEDDING = [...TABLE, PADDING_IDX, ...LIMITS, SPARSE, ...PLACEMENT] as const;

/** A table of `numEmbeddings` vectors, looked up by index. */
export class Embedding extends layer(EMBEDDING) {
  weight = newParameter(this, [this.numEmbeddings, this.embeddingDim]);

  constructor(...args: Arguments<typeof EMBEDDING>) {
    super(...args);
    initialize(this);
  }

  /** Draws the table anew. */
  resetParameters(): void {
    resetTable(this);
  }

  override forward(input: Tensor): Tensor {
    return F.embedding(input, this.weight, this.paddingIdx, this.maxNorm, this.normType, this.scaleGradByFreq);
  }
}

const BAGS = [param.tensor("offsets").or(null), param.tensor("perSampleWeights").or(null)] as const;

const EMBEDDING_BAG = [
  ...TABLE,
  ...LIMITS,
  param.choice("sum", "mean", "max")("mode").or("mean"),
  SPARSE,
  param.flag("includeLastOffset").or(false),
  PADDING_IDX,
  ...PLACEMENT,
] as const;

/** A table whose vectors are looked up in bags, and each bag's summed, averaged or reduced to their maximum. */
export class EmbeddingBag extends layer(EMBEDDING_BAG) {
  weight = newParameter(this, [this.numEmbeddings, this.embeddingDim]);

  constructor(...args: Arguments<typeof EMBEDDING_BAG>) {
    super(...args);
    initialize(this);
  }

  /** Draws the table anew. */
  resetParameters(): void {
    resetTable(this);
  }

  /** The bags are the rows of a 2-d `input`, or start at `offsets` in a 1-d one. */
  override forward(input: Tensor, ...args: Arguments<typeof BAGS>): Tensor {
    const { maxNorm, normType, scaleGradByFreq, mode, includeLastOffset, paddingIdx } = this;
    const settings = { maxNorm, normType, scaleGradByFreq, mode, includeLastOffset, paddingIdx };
    return F.embeddingBag(input, this.weight, { ...readSettings("EmbeddingBag", BAGS, args), ...settings });
  }
}

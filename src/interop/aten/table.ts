// The ATen overloads that the rule of `overloads.ts` does not cover. A key is `name.overload`, or `name` for all of
// its overloads. In-place, `_copy` and `_unsafe_` forms follow by rule from what is here.

import * as F from "../../nn/functional/index.js";
import * as factories from "../../ops/functions.js";
import * as ops from "../../ops/functions-and-methods.js";
import * as methods from "../../ops/methods.js";
import * as layers from "./layers.js";
import * as symbolic from "./symbolic.js";
import * as tensors from "./tensors.js";

export type Arguments = Readonly<Record<string, unknown>>;

type Operator = (...args: never[]) => unknown;

export interface Mapping {
  readonly to: Operator;
  /** The parameters that ATen's arguments go to, where that is not their name in camelCase. */
  readonly renames?: Readonly<Record<string, string>>;
  /** ATen's arguments that change no result. */
  readonly ignores?: readonly string[];
  /** Values for other parameters. */
  readonly fixed?: Arguments;
  /** Changes the arguments, which by then go by the parameters' names. */
  readonly converts?: (args: Arguments) => Arguments;
}

type Table = Readonly<Record<string, Operator | Mapping>>;

const each = (names: readonly string[], mapping: Operator | Mapping): Table =>
  Object.fromEntries(names.map((name) => [name, mapping]));

const RANKS = [1, 2, 3] as const;

const forRanks = (entries: (rank: 1 | 2 | 3) => Table): Table => Object.assign({}, ...RANKS.map(entries));

const padding = (mode: string): Mapping => ({ to: F.pad, renames: { padding: "pad" }, fixed: { mode } });

/** The `vec` overloads take one of a size and factors. The others take a size, and the factors that it came from. */
function upsampling(name: string, mode: string, antialias = false): Table {
  const fixed = { mode, antialias };
  return {
    [`${name}.vec`]: { to: F.interpolate, renames: { output_size: "size", scale_factors: "scaleFactor" }, fixed },
    [name]: { to: layers.upsample, renames: { scales: "scalesW" }, fixed },
  };
}

export const TABLE: Table = {
  // Numbers and assertions
  sym_size: symbolic.symSize,
  sym_stride: symbolic.symStride,
  sym_numel: symbolic.symNumel,
  sym_storage_offset: symbolic.symStorageOffset,
  sym_is_contiguous: symbolic.symIsContiguous,
  ...each(["item", "_local_scalar_dense"], symbolic.item),
  _assert_async: symbolic.assertAsync,
  _assert_scalar: symbolic.assertScalar,
  _assert_tensor_metadata: { to: symbolic.assertTensorMetadata, ignores: ["device", "stride"] },
  sym_constrain_range: symbolic.symConstrainRange,
  sym_constrain_range_for_size: symbolic.symConstrainRangeForSize,

  // Views and copies
  view: tensors.view,
  view_as: tensors.viewAs,
  _unsafe_view: { to: ops.reshape, renames: { size: "shape" } },
  ...each(["alias", "lift_fresh", "resolve_conj", "resolve_neg", "conj", "real"], tensors.alias),
  ...each(["detach", "detach_"], tensors.detach),
  slice: tensors.slice,
  ...each(["squeeze", "squeeze_"], { to: tensors.squeeze, renames: { dims: "dim" } }),
  numpy_T: tensors.reversedDims,
  ...each(["mT", "mH"], ops.adjoint),
  copy: tensors.copy,
  copy_: methods.copy_,
  _to_copy: { to: methods.to, fixed: { copy: true } },
  zero: factories.zerosLike,

  // Creation
  scalar_tensor: { to: tensors.scalarTensor, renames: { s: "value" } },

  // Indexing
  index: tensors.index,
  index_put: tensors.indexPut,
  _index_put_impl: { to: tensors.indexPut, ignores: ["unsafe"] },
  nonzero_numpy: { to: ops.nonzero, fixed: { asTuple: true } },
  embedding: { to: F.embedding, renames: { indices: "input" }, converts: layers.withoutNegativePadding },

  // Pointwise
  ...{ __and__: ops.bitwiseAnd, __or__: ops.bitwiseOr, __xor__: ops.bitwiseXor },
  ...{ __lshift__: ops.bitwiseLeftShift, __rshift__: ops.bitwiseRightShift },
  log_sigmoid: F.logsigmoid,

  // Reductions and products
  _softmax: { to: ops.softmax, ignores: ["half_to_float"] },
  _log_softmax: { to: ops.logSoftmax, ignores: ["half_to_float"] },
  einsum: { to: factories.einsum, renames: { tensors: "operands" }, ignores: ["path"] },

  // Layers
  convolution: layers.convolution,
  native_layer_norm: layers.nativeLayerNorm,
  native_group_norm: { to: layers.nativeGroupNorm, ignores: ["N", "C", "HxW"] },
  ...each(["native_batch_norm", "_native_batch_norm_legit"], layers.nativeBatchNorm),
  _native_batch_norm_legit_no_training: { to: layers.nativeBatchNorm, fixed: { training: false } },
  _native_batch_norm_legit_functional: layers.functionalBatchNorm,
  native_dropout: layers.nativeDropout,
  cross_entropy_loss: F.crossEntropy,
  nll_loss_nd: F.nllLoss,
  constant_pad_nd: F.pad,
  ...forRanks((rank) => ({
    [`reflection_pad${rank}d`]: padding("reflect"),
    [`replication_pad${rank}d`]: padding("replicate"),
    [`_adaptive_avg_pool${rank}d`]: [F.adaptiveAvgPool1d, F.adaptiveAvgPool2d, F.adaptiveAvgPool3d][rank - 1],
    [`adaptive_max_pool${rank}d`]: {
      to: [F.adaptiveMaxPool1d, F.adaptiveMaxPool2d, F.adaptiveMaxPool3d][rank - 1],
      fixed: { returnIndices: true },
    },
    [`max_pool${rank}d_with_indices`]: {
      to: [F.maxPool1d, F.maxPool2d, F.maxPool3d][rank - 1],
      fixed: { returnIndices: true },
    },
    ...upsampling(`upsample_nearest${rank}d`, "nearest"),
    ...upsampling(`_upsample_nearest_exact${rank}d`, "nearest-exact"),
  })),
  ...upsampling("upsample_linear1d", "linear"),
  ...upsampling("upsample_bilinear2d", "bilinear"),
  ...upsampling("upsample_trilinear3d", "trilinear"),
  ...upsampling("upsample_bicubic2d", "bicubic"),
  ...upsampling("_upsample_bilinear2d_aa", "bilinear", true),
  ...upsampling("_upsample_bicubic2d_aa", "bicubic", true),
  im2col: F.unfold,
  col2im: F.fold,
};

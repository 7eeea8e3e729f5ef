// The ATen overloads that the rule of `overloads.ts` does not cover. A key is `name.overload`, or `name` for all of
// its overloads. In-place, `_copy`, `_backward` and other forms follow by rule from what is here.

import * as F from "../../nn/functional/index.js";
import { istft, stft } from "../../nn/functional/spectra.js";
import { padSequence } from "../../nn/rnn.js";
import * as factories from "../../ops/functions.js";
import * as ops from "../../ops/functions-and-methods.js";
import * as linalg from "../../ops/linalg.js";
import * as methods from "../../ops/methods.js";
import * as backward from "./backward.js";
import * as composites from "./composites.js";
import * as fourier from "./fourier.js";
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

/** ATen numbers the words that these parameters choose among. */
const numbered =
  (choices: Readonly<Record<string, readonly string[]>>) =>
  (args: Arguments): Arguments => {
    const words = Object.entries(choices).map(([name, all]) => [name, all[args[name] as number] ?? args[name]]);
    return { ...args, ...Object.fromEntries(words) };
  };

/** Most of ATen writes -1 for no padding row, where the library counts from the end. */
const unpadded = (args: Arguments): Arguments => (args.paddingIdx === -1 ? { ...args, paddingIdx: null } : args);

const BAG_MODES = numbered({ mode: ["sum", "mean", "max"] });

/** ATen's forms always give the inverse and the counts, which cost nothing unless the graph reads them. */
const distinct = (to: Operator): Mapping => ({ to, fixed: { returnInverse: true, returnCounts: true } });

const batchNorm = (fixed: Arguments): Mapping => ({ to: layers.nativeBatchNorm, fixed });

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
  // Complex numbers
  _conj: ops.conj,
  _conj_physical: ops.conjPhysical,
  _fft_c2c: fourier.complexToComplex,
  _fft_c2r: fourier.complexToReal,
  _fft_r2c: fourier.realToComplex,
  istft,
  "stft.default": { to: stft, fixed: { center: false }, ignores: ["align_to_window"] },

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
  "view.dtype": methods.view,
  view_as: tensors.viewAs,
  _unsafe_view: { to: ops.reshape, renames: { size: "shape" } },
  ...each(["alias", "lift_fresh", "resolve_conj", "resolve_neg", "lift", "data"], tensors.alias),
  pin_memory: tensors.alias,
  requires_grad_: { to: tensors.alias, ignores: ["requires_grad"] },
  _lazy_clone: ops.clone,
  ...each(["resize", "resize_"], tensors.resize),
  ...each(["detach", "detach_"], tensors.detach),
  slice: tensors.slice,
  ...each(["squeeze", "squeeze_"], { to: tensors.squeeze, renames: { dims: "dim" } }),
  numpy_T: tensors.reversedDims,
  ...each(["mT", "mH"], ops.adjoint),
  matrix_H: ops.t,
  _stack: factories.stack,
  native_channel_shuffle: F.channelShuffle,
  copy: tensors.copy,
  copy_: methods.copy_,
  _to_copy: { to: methods.to, fixed: { copy: true } },
  "prims.convert_element_type": { to: methods.to, renames: { a: "input" } },
  zero: factories.zerosLike,

  // Creation
  scalar_tensor: { to: tensors.scalarTensor, renames: { s: "value" } },
  empty_permuted: { to: factories.empty, ignores: ["physical_layout"] },
  new_empty_strided: { to: methods.newEmpty, ignores: ["stride"] },
  "bernoulli.Tensor": tensors.bernoulli,

  // Indexing
  index: tensors.index,
  index_put: tensors.indexPut,
  index_put_: tensors.indexPut_,
  _index_put_impl: { to: tensors.indexPut, ignores: ["unsafe"] },
  _unsafe_masked_index: tensors.maskedIndex,
  _unsafe_masked_index_put_accumulate: tensors.maskedIndexAdd,
  ...each(["_unique", "_unique2", "unique_dim"], distinct(ops.unique)),
  ...each(["unique_consecutive", "unique_dim_consecutive"], distinct(ops.uniqueConsecutive)),
  nonzero_numpy: { to: ops.nonzero, fixed: { asTuple: true } },
  embedding: { to: F.embedding, renames: { indices: "input" }, converts: unpadded },
  embedding_dense_backward: { to: backward.ofEmbedding, converts: unpadded },
  embedding_renorm_: composites.embeddingRenorm,
  embedding_bag: { to: composites.embeddingBag, converts: BAG_MODES },
  ...each(["_embedding_bag", "_embedding_bag_forward_only"], {
    to: composites.embeddingBag,
    converts: (args) => unpadded(BAG_MODES(args)),
  }),

  // Pointwise
  ...{ __and__: ops.bitwiseAnd, __or__: ops.bitwiseOr, __xor__: ops.bitwiseXor },
  ...{ __lshift__: ops.bitwiseLeftShift, __rshift__: ops.bitwiseRightShift },
  log_sigmoid: F.logsigmoid,
  elu: composites.scaledElu,
  rrelu_with_noise_functional: composites.rreluWithNoise,

  // Reductions and products
  _softmax: { to: ops.softmax, ignores: ["half_to_float"] },
  _log_softmax: { to: ops.logSoftmax, ignores: ["half_to_float"] },
  einsum: { to: factories.einsum, renames: { tensors: "operands" }, ignores: ["path"] },
  _safe_softmax: composites.safeSoftmax,
  _logcumsumexp: ops.logcumsumexp,
  _aminmax: ops.aminmax,
  _is_all_true: ops.all,
  _is_any_true: ops.any,
  frobenius_norm: linalg.vectorNorm,
  norm_except_dim: composites.normExceptDim,
  ...each(["_weight_norm", "_weight_norm_interface"], composites.weightNorm),
  ...each(["cdist", "_cdist_forward", "_euclidean_dist"], {
    to: factories.cdist,
    converts: numbered({
      computeMode: ["use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"],
    }),
  }),
  _linalg_det: linalg.det,
  _linalg_slogdet: linalg.slogdet,
  _linalg_solve_ex: linalg.solveEx,
  _linalg_eigh: { to: linalg.eigh, ignores: ["compute_v"] },
  _linalg_svd: { to: linalg.svd, ignores: ["compute_uv"] },
  "torchvision.nms": { to: factories.nms, renames: { dets: "boxes" } },
  _pdist_forward: F.pdist,
  dot: { to: ops.dot, renames: { tensor: "other" } },
  tensordot: composites.tensordot,
  _trilinear: { to: composites.trilinear, ignores: ["unroll_dim"] },
  _grouped_mm: { to: composites.groupedMm, ignores: ["out_dtype"] },
  "transformers.grouped_mm_fallback": { to: composites.groupedMm, renames: { weight: "mat2" } },

  // Layers
  ...each(["convolution", "_convolution"], layers.convolution),
  convolution_backward: { to: backward.ofConvolution, ignores: ["bias_sizes"] },
  native_layer_norm_backward: { to: backward.ofLayerNorm, ignores: ["bias"] },
  native_group_norm_backward: backward.ofGroupNorm,
  native_layer_norm: layers.nativeLayerNorm,
  native_group_norm: { to: layers.nativeGroupNorm, ignores: ["N", "C", "HxW"] },
  ...each(["native_batch_norm", "_native_batch_norm_legit"], layers.nativeBatchNorm),
  _native_batch_norm_legit_no_training: batchNorm({ training: false }),
  _native_batch_norm_legit_functional: batchNorm({ functional: true }),
  _batch_norm_no_update: batchNorm({ training: false, workspace: true }),
  _batch_norm_with_update: batchNorm({ training: true, workspace: true }),
  _batch_norm_with_update_functional: batchNorm({ training: true, workspace: true, functional: true }),
  ...each(["cudnn_batch_norm", "miopen_batch_norm"], {
    ...batchNorm({ workspace: true }),
    renames: { exponential_average_factor: "momentum", epsilon: "eps" },
  }),
  native_dropout: layers.nativeDropout,
  // Decomposing chooses one of PyTorch's kernels. Their further results serve only their own backward passes.
  ...each(
    ["flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention"].map(
      (kernel) => `_scaled_dot_product_${kernel}`,
    ),
    {
      to: F.scaledDotProductAttention,
      renames: { attn_bias: "attnMask" },
      ignores: ["compute_log_sumexp", "return_debug_mask"],
      fixed: { enableGqa: true },
    },
  ),
  feature_dropout: composites.featureDropout,
  affine_grid_generator: F.affineGrid,
  ...each(["grid_sampler", "grid_sampler_2d", "grid_sampler_3d"], {
    to: F.gridSample,
    renames: { interpolation_mode: "mode" },
    converts: numbered({ mode: ["bilinear", "nearest", "bicubic"], paddingMode: ["zeros", "border", "reflection"] }),
  }),
  cross_entropy_loss: F.crossEntropy,
  ...each(["nll_loss_nd", "nll_loss2d"], F.nllLoss),
  pad_sequence: padSequence,
  constant_pad_nd: F.pad,
  _pad_circular: padding("circular"),
  ...forRanks((rank) => ({
    [`reflection_pad${rank}d`]: padding("reflect"),
    [`replication_pad${rank}d`]: padding("replicate"),
    [`_adaptive_avg_pool${rank}d`]: [F.adaptiveAvgPool1d, F.adaptiveAvgPool2d, F.adaptiveAvgPool3d][rank - 1],
    [`_adaptive_avg_pool${rank}d_backward`]: { to: backward.ofAdaptiveAvgPool, fixed: { rank } },
    [`adaptive_max_pool${rank}d`]: {
      to: [F.adaptiveMaxPool1d, F.adaptiveMaxPool2d, F.adaptiveMaxPool3d][rank - 1],
      fixed: { returnIndices: true },
    },
    [`max_pool${rank}d_with_indices`]: {
      to: [F.maxPool1d, F.maxPool2d, F.maxPool3d][rank - 1],
      fixed: { returnIndices: true },
    },
    ...each([`max_pool${rank}d_with_indices_backward`, `adaptive_max_pool${rank}d_backward`], {
      to: backward.ofMaxPool,
      ignores: ["kernel_size", "stride", "padding", "dilation", "ceil_mode"],
      fixed: { rank },
    }),
    [`max_unpool${rank}d`]: { to: layers.unpool, ignores: ["stride", "padding"] },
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

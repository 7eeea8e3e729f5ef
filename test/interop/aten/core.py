"""A call or more to each Core ATen overload on real numbers. `then` reduces a random result to what is certain."""

import torch

aten = torch.ops.aten
ALL = [True, True, True]


def pointwise(call, t):
    for name in "abs asinh atan ceil cos cosh erf exp expm1 floor neg reciprocal relu sigmoid sign sin sinh".split():
        call(name, t.x)
    for name in "acos asin atanh log log10 log1p log2 rsqrt sqrt tan tanh".split():
        call(name, t.unit)
    for name in "isinf isnan round trunc logical_not".split():
        call(name, t.odd)
    call("acosh", t.unit + 1)
    for name in "add sub mul div fmod remainder eq ne lt le gt ge".split():
        call(f"{name}.Tensor", t.i, t.j)
        call(f"{name}.Scalar", t.i, 2.0)
    for name in "and or xor".split():
        call(f"bitwise_{name}.Tensor", t.i, t.j)
        call(f"bitwise_{name}.Scalar", t.i, 6)
        call(f"logical_{name}", t.mask, t.i)
    for name in "atan2 maximum minimum".split():
        call(name, t.x, t.row)
    call("atan2.out", t.x, t.y, out=torch.empty_like(t.x))
    call("bitwise_not", t.i)
    call("add.Tensor", t.x, t.row, alpha=0.5)
    call("div.Tensor_mode", t.i, t.j, rounding_mode="floor")
    call("div.Scalar_mode", t.i, 4, rounding_mode="trunc")
    call("pow.Scalar", 2.0, t.i)
    call("pow.Tensor_Scalar", t.i, 3)
    call("pow.Tensor_Tensor", t.unit, t.x)
    call("clamp", t.i, -2.0, 3.0)
    call("clamp.Tensor", t.x, None, t.row)
    call("where.self", t.mask, t.x, t.i)
    call("elu", t.x, 1.5, 2, -0.5)
    call("gelu", t.x, approximate="tanh")
    call("hardtanh", t.x, -0.5, 0.25)
    call("leaky_relu", t.x, 0.2)
    call("_to_copy", t.x * 4, dtype=torch.int16)


def reductions(call, t):
    for name in "amax amin mean.dim sum.dim_IntList".split():
        call(name, t.signal, [0, -1], True)
        call(name, t.x, [])
    for name in "argmax argmin max.dim min.dim prod.dim_int cumsum sort".split():
        call(name, t.x, 0)
    for name in "argmax mean prod any".split():
        call(name, t.x)
    call("any.dim", t.mask, 0)
    for dims in None, [], [0, 1]:
        call("any.dims", t.mask, dims)
    call("sum.dim_IntList", t.mask, None, dtype=torch.float32)
    call("var.dim", t.x, [1], False)
    call("var.correction", t.x, [0], correction=0.5, keepdim=True)
    call("topk", t.x, 2, 1, False)
    call("_softmax", t.x, 0, False)
    call("_log_softmax", t.x, 1, False)
    call("mm", t.x, t.square)
    call("bmm", t.signal, t.signal.mT)
    call("addmm", t.row, t.x, t.square, beta=0.5, alpha=2)
    call("_cdist_forward", t.x, t.y, 2.0, 1)
    call("_cdist_forward", t.x, t.y, 1.5, None)
    call("_pdist_forward", t.x, 3.0)


def shapes(call, t):
    call("alias", t.x)
    call("clone", t.image, memory_format=torch.channels_last)
    call("copy", t.x, t.ids)
    call("as_strided", t.x, [2, 3], [1, 4], 1)
    call("cat", [t.x, t.i], 1)
    call("diagonal", t.signal, 1, 2, 1)
    call("expand", t.row, [2, -1])
    call("flip", t.x, [0, 1])
    call("permute", t.signal, [2, 0, 1])
    call("repeat", t.row, [2, 2])
    call("resize_", t.x.clone(), [2, 5])
    call("resize_", t.row.clone(), [3, 2], then=lambda longer: longer[:2])
    call("select.int", t.x, 1, -1)
    call("select_scatter", t.x, t.row, 0, 1)
    call("slice.Tensor", t.x, 1, 1, 2**63 - 1, 2)
    call("slice_scatter", t.x, t.y[:, :2], 1, 1, 2**63 - 1, 2)
    call("split_with_sizes", t.x, [1, 3], 1)
    call("squeeze.dim", t.volume, 0)
    call("squeeze.dims", t.volume, [0, 1])
    call("unsqueeze", t.x, -1)
    call("view", t.x, [2, -1])


def indexing(call, t):
    call("gather", t.x, 1, t.j)
    call("index.Tensor", t.signal, [None, t.ids, t.ids])
    call("index_put", t.x, [None, t.ids], t.y, True)
    call("index_select", t.x, 0, t.ids)
    call("masked_scatter", t.x, t.mask, t.square)
    call("nonzero", t.mask)
    call("scatter.src", t.x, 1, t.y.argsort(), t.unit)
    call("scatter.value", t.x, 1, t.j, 7)
    call("scatter_add", t.x, 1, t.j, t.y)
    call("scatter_reduce.two", t.x, 1, t.j, t.y, "mean", include_self=False)
    call("embedding", t.square, t.j, -1)
    call("embedding_dense_backward", t.square, t.ids, 5, 0, True)
    call("embedding_dense_backward", t.square, t.ids, 3, -1, False)
    starts = torch.arange(3) * 3 // 2
    call("_embedding_bag", t.x, t.ids, starts, False, 0, False, t.row, then=lambda results: results[0])
    call("_embedding_bag", t.x, t.ids, starts, False, 1, False, None, False, 0, then=lambda results: results[:3])
    call("_embedding_bag", t.x, t.ids, starts, False, 2)


def factories(call, t):
    call("arange.start_step", 1, 2.5, 0.5)
    call("full", [2], 3, dtype=torch.int32)
    call("full_like", t.i, 2.5, dtype=torch.float64)
    call("fill.Scalar", t.x, 2)
    call("scalar_tensor", 2)
    call("empty.memory_format", [2, 3], then=torch.zeros_like)
    call("empty_strided", [2, 3], [1, 2], then=torch.zeros_like)
    call("rand", [2, 50], then=lambda draws: (draws.floor(), draws.std() > 0.1))
    call("randn", [2, 200], then=lambda draws: draws.std().round())
    call("randperm", 6, then=lambda draws: draws.sort().values)


def numbers(call, t):
    def held(number):
        return torch.full([1], number)

    call("_local_scalar_dense", t.j[0, 0], then=held)
    call("_local_scalar_dense", t.x[0, 0], then=lambda number: t.row * number)
    call("sym_size.int", t.free, 0, then=held)
    call("sym_is_contiguous", t.free.T, then=held)


def windows(call, t):
    call("constant_pad_nd", t.x, [1, -1, 0, 2], 0.5)
    for rank, x in enumerate([t.signal[0], t.volume[0, 0], t.volume], 1):
        call(f"reflection_pad{rank}d", x, [1, 2] + [0, 1] * (rank - 1))
        call(f"avg_pool{rank}d", x, [2] * rank, [], [1] * rank, True, False)
        call(f"{'_' if rank > 1 else ''}adaptive_avg_pool{rank}d", x, [2] * rank)
        if rank > 1:
            call(f"replication_pad{rank}d", x, [2, 0] * rank)
            call(f"max_pool{rank}d_with_indices", x, [2] * rank, [], [0] * rank, [1] * rank, True)
    call("col2im", t.signal[:, :, :4], [3, 3], [2, 2], [1, 1], [0, 0], [1, 1])
    call("upsample_nearest2d.vec", t.volume[0, :1, None, 0], None, [1.5, 2.0])
    call("upsample_bilinear2d.vec", t.volume[0, :1, None, 0], [3, 5], True, None)
    for mode in range(3):
        call("grid_sampler_2d", t.image, t.signal[..., :4].reshape(2, 2, 4, 2), mode, 2 - mode, False)

    pooling = [2, 3], [2, 1], [1, 0]
    call("avg_pool2d_backward", aten.avg_pool2d(t.image, *pooling), t.image, *pooling, False, False, None)
    call("_adaptive_avg_pool2d_backward", t.image[..., :3, :2], t.image)
    maxima, places = aten.max_pool2d_with_indices(-t.image, *pooling)
    call("max_pool2d_with_indices_backward", maxima, t.image, *pooling, [1, 1], False, places)
    for transposed in False, True:
        settings = [2, 1], [1, 0], [1, 2], transposed, [int(transposed), 0], 2
        call("convolution", t.image, t.kernel, t.row, *settings)
        gradient = aten.convolution(t.image, t.kernel, None, *settings).cos()
        call("convolution_backward", gradient, t.image, t.kernel, [4], *settings, ALL)
    call(
        "convolution_backward", gradient, t.image, t.kernel, None, *settings, [False, True, False], then=lambda g: g[1]
    )


def norms(call, t):
    affine, gradient = (t.row, t.row.cos()), t.signal.cos()
    call("native_layer_norm", t.x, [4], *affine, 1e-3)
    call("native_group_norm", t.signal, *affine, 2, 4, 5, 2, 1e-3)
    _, *statistics = aten.native_layer_norm(t.x, [4], *affine, 1e-3)
    call("native_layer_norm_backward", t.y, t.x, [4], *statistics, *affine, ALL)
    call(
        "native_layer_norm_backward", t.y, t.x, [4], *statistics, None, None, [True, False, False], then=lambda g: g[0]
    )
    _, *statistics = aten.native_group_norm(t.signal, *affine, 2, 4, 5, 2, 1e-3)
    call("native_group_norm_backward", gradient, t.signal, *statistics, t.row, 2, 4, 5, 2, ALL)
    running = t.y[0].clone(), t.unit[0].clone()
    call("_native_batch_norm_legit_no_training", t.signal, *affine, *running, 0.1, 1e-3)
    call("_native_batch_norm_legit", t.signal, *affine, *running, True, 0.25, 1e-3, then=lambda r: (*r, *running))
    call("_native_batch_norm_legit.no_stats", t.signal, None, None, True, 0.1, 1e-3)
    call("native_dropout", t.x, 0.5, False)
    call("native_dropout", t.x, 0.75, True, then=lambda results: results[0] - t.x * results[1] * 4)


def core_calls(call, t):
    for family in pointwise, reductions, shapes, indexing, factories, numbers, windows, norms:
        family(call, t)

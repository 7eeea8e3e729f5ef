"""Calls to overloads outside Core ATen: one for each rule that maps them, and for the table's own operators."""

import torch


def by_rule(call, t):
    call("add_.Tensor", t.x.clone(), t.row)
    call("__ior__.Tensor", t.i.clone(), t.j)
    call("transpose_", t.square.clone(), 0, 1, then=lambda turned: turned.unsqueeze_(0).add_(1))
    call("add.out", t.x, t.row, out=torch.empty(0))
    call("transpose_copy.int", t.x, 0, 1)
    call("_unsafe_index.Tensor", t.x, [t.ids])
    call("gelu_backward", t.y, t.x, approximate="tanh")
    call("reflection_pad1d_backward", t.signal, t.signal[..., :3], [1, 1])
    call("uniform", t.x, 2, 3, then=lambda draws: (draws.floor(), t.x + 0))
    call("bernoulli.Tensor", t.x, t.mask.float())
    call("conv1d", t.free[None], t.free[:, None, :2], None, [1], [0], [1], t.free.shape[0])
    call("tensor_split.sections", t.x, 3, 1)
    call("isin.Scalar_Tensor", 2, t.j)
    call("soft_margin_loss", t.x, t.y.sign(), 2)


def by_table(call, t):
    call("_safe_softmax", t.x.masked_fill(t.x[:, :1] == t.x[0, 0], -torch.inf), 1)
    heads = t.image, t.image[:, :2].cos(), t.image[:, 2:].sin()
    call("_scaled_dot_product_flash_attention_for_cpu", *heads, 0.0, True, then=lambda results: results[0])
    for dim in 0, 2, -1:
        call("_weight_norm", t.signal, torch.norm_except_dim(t.signal.cos(), 2, dim), dim)
    call("_trilinear", t.x, t.square.expand(2, 4, 4), t.y, [1, 3], [0], [1, 2], [2, 3])
    call("tensordot", t.signal, t.x, [1], [1])
    call("dot", t.row, t.ids.float())
    call("view_as", t.x, t.y.T)
    call("_unique2", t.i, True, True, True)
    call("unique_consecutive", t.j, False, True, then=lambda results: results[::2])
    call("_unsafe_masked_index", t.row, t.i.abs() < 4, [t.i], 0.5)
    call("_unsafe_masked_index_put_accumulate", t.row, t.i.abs() < 4, [t.i], t.x)
    call("embedding_renorm_", t.x.clone(), t.ids[:2], 0.5, 2.0)
    bags = t.x, t.ids, torch.tensor([0, 2]), False, 1, False, None, False
    call("embedding_bag.padding_idx", *bags, -1, then=lambda results: results[0])
    call("_embedding_bag", *bags, -1, then=lambda results: results[0])
    call("_batch_norm_with_update_functional", t.signal, t.x[0], t.y[0], t.row, t.unit[0], 0.5, 1e-3)
    call("native_layer_norm", t.x.bfloat16(), [4], None, None, 1e-3)
    call("feature_dropout", t.signal, 1.0, True)
    call("rrelu_with_noise_functional", t.x, t.y, 0.25, 0.25, True)
    call("max_unpool2d", *torch.ops.aten.max_pool2d_with_indices(t.image, [2, 2]), [4, 5])
    call("affine_grid_generator", t.x.view(2, 2, 3), [2, 1, 2, 3], False)
    call("_upsample_bilinear2d_aa", t.image, [2, 3], False)
    weights = [t.square.repeat(4, 1), t.square.cos().repeat(4, 1)]
    call("lstm.input", t.signal.mT, [t.y[None, :2]] * 2, weights, False, 1, 0.0, False, False, True)
    ends = torch.tensor([8, 16], dtype=torch.int32)
    rows, experts = t.image.flatten()[:128].view(16, 8).bfloat16(), t.image.flatten()[32:].view(2, 8, 8).bfloat16()
    for pair in (rows, experts), (experts, rows.T), (rows.T, rows):
        call("_grouped_mm", *pair, ends)


def other_calls(call, t):
    by_rule(call, t)
    by_table(call, t)

import * as torch from "fulmen";

const x = torch.ones([2, 3]);

export const tensors: torch.Tensor[] = [
  x.to("float16"),
  x.to("cpu"),
  x.to(x),
  x.var(false),
  x.var(1, { correction: 0 }),
  torch.varMean(x, true)[1],
  x.max(),
  x.max(x),
  x.max(1).values,
  x.max({ dim: 1, keepdim: true })[1],
  torch.einsum("ij,kj", x, x),
  torch.einsum(x, [0, "..."], x, [1, "..."]),
];

// @ts-expect-error: without a dimension there are no indices.
x.max().indices;
// @ts-expect-error: there is no such option.
x.var({ bias: true });

// CUDA's grouped products at sizes that reach each of their tiles, against a matmul for each group.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { counted, range } from "../support/tensors.js";

const MOST_ERROR = { float16: 2e-3, bfloat16: 1e-2, float32: 1e-5 };

// The sizes of the groups, the depth, the columns, and how often the host waits in a step.
for (const [dtype, isSeparate, sizes, k, n, waits] of [
  ["bfloat16", false, [2100, 0, 1, 700, 129], 1096, 1800, 0],
  ["float16", true, [0, 900, 333, 64], 2056, 2312, 0],
  ["bfloat16", true, range(40, (i) => (i * 7) % 50), 520, 648, 0],
  ["bfloat16", false, [3, 0, 0, 1, 0, 0, 0, 4], 200, 2184, 0],
  ["float32", false, [500, 0, 77], 260, 516, 0],
  ["float32", true, [1500, 0, 1700], 1028, 1032, 1],
  ["bfloat16", false, [90, 0, 41], 75, 61, 1],
])
  test(`${sizes.length} groups of ${k} by ${n} in ${dtype}`, { skip: device !== "cuda" && "it needs a GPU" }, () => {
    torch.manualSeed(1);
    const labels = torch.tensor(
      sizes.flatMap((size, group) => range(size, () => group)),
      { dtype: "int64" },
    );
    const scores = torch.nn.functional.oneHot(labels, sizes.length).float();
    const [x, change, stack] = [
      [labels.shape[0], k],
      [labels.shape[0], n],
      [sizes.length, n, k],
    ].map((shape) => torch.randn(shape, { dtype }));
    // What lies after a group's rows must not reach its gradient.
    const last = labels.shape[0] - 1;
    const poisoned = x.indexFill(0, torch.tensor([last], { dtype: "int64" }), Number.NaN);
    const layer = (x, ...weights) => {
      const [y, chosen] = [torch.zerosLike(change), scores.topk(1).indices.flatten()];
      for (const e of range(sizes.length)) {
        const rows = chosen.eq(e);
        y.indexPut_([rows], x.index(rows).matmul((isSeparate ? weights[e] : weights[0].index(e)).t()));
      }
      return y;
    };
    const step = torch.jit((...inputs) => {
      const [y, pullback] = torch.vjp(layer, ...inputs);
      return [y, ...pullback(change)];
    });
    const weights = isSeparate ? stack.unbind().map((matrix) => matrix.clone()) : [stack];
    const { result, hostSyncs } = counted(() => step(poisoned, ...weights));
    assert.equal(hostSyncs, waits);

    const [y, ofRows, ...ofWeights] = result;
    const ofStack = isSeparate ? torch.stack(ofWeights) : ofWeights[0];
    const [inputs, changes] = [x, change].map((rows) => rows.float().split(sizes));
    const matrices = stack.float().unbind();
    const expected = [
      [y.narrow(0, 0, last), torch.cat(inputs.map((rows, e) => rows.matmul(matrices[e].t()))).narrow(0, 0, last)],
      [ofRows, torch.cat(changes.map((rows, e) => rows.matmul(matrices[e])))],
      [
        ofStack.narrow(0, 0, sizes.length - 1),
        torch.stack(changes.slice(0, -1).map((rows, e) => rows.t().matmul(inputs[e]))),
      ],
    ];
    for (const [got, want] of expected) {
      const error = got.float().sub(want).abs().amax().div(want.abs().amax()).item();
      assert.ok(error < MOST_ERROR[dtype], `${error} in a tensor of ${got.shape}`);
    }
    assert.ok(ofStack.index(-1).isnan().all().item());
  });

// What the speed of common programs rests on, as it shows in their code. Nothing is compiled.

import assert from "node:assert/strict";
import { test } from "node:test";
import { renderKernel as renderCuda } from "../../dist/backends/cuda/render/kernel.js";
import * as torch from "../../dist/index.js";
import { kernelsOf } from "../support/plans.js";

process.env.FULMEN_CPU = "js";

const RENDERERS = {
  CUDA: (kernel) => renderCuda(kernel).text,
};

const matrix = (dtype = "float32") => torch.zeros([256, 512], { dtype });

/** For each program, what its kernels have on each target. `!` marks what they must lack. */
const CASES = {
  "a GPU holds such a row in registers if it fits": [
    [(x, n) => x.narrow(1, 0, n).softmax(1), matrix(), torch.symInt(300)],
    { CUDA: ["<= 16 * group.size", "min(place, places - 1)"] },
  ],
  "a thread holds no more 16-bit floats than it would of 32": [
    [(x) => x.softmax(1), matrix("bfloat16")],
    { CUDA: ["along_x(32,", "EACH(pack, 2)"] },
  ],
  "it takes a maximum in one instruction, and rounds its results in pairs": [
    [(x) => x.softmax(1), matrix("bfloat16")],
    { CUDA: ["max_or_nan(", "Stores<for_bfloat16, 8", "!to_bfloat16("] },
  ],
  "a long mask is read once, into bits, by a fixed group of threads at any length": [
    [(x) => torch.where(x.gt(0)), torch.zeros([100_001])],
    {
      CUDA: ["along_x(8, 32)", "__popc", "!blockDim", "!u64 places"],
    },
  ],
  "a bfloat16 result is rounded once, and streamed": [
    [(x) => x.exp(), matrix("bfloat16")],
    {
      CUDA: ["!round_to_bfloat16", "Stores<for_bfloat16, 8, true>"],
    },
  ],
  "a sum of bfloat16 rows is an atomic instruction, spread over all blocks if it is short": [
    [
      (x, at, n) => x.indexAdd(0, at.narrow(0, 0, n), x.narrow(0, 0, n)),
      ...[matrix("bfloat16"), torch.arange(256), torch.symInt(3)],
    ],
    { CUDA: ["add_bfloat16(", "blockIdx.x * 256 + threadIdx.x", "!update_atomically"] },
  ],
  "rows of an odd length are read by neighbouring threads, with nothing out of alignment": [
    [(x) => x.softmax(1), torch.zeros([256, 511])],
    { CUDA: ["load_pack<1>", "!load_pack<4>"] },
  ],
  "a gather of whole rows checks each pack once, and tests no pack for the end": [
    [(x, at) => x.index(at), matrix(), torch.arange(256)],
    { CUDA: ["if (live && !", "!place < places"] },
  ],
  "it has twice the usual packs in flight": [
    [(x, at) => x.index(at), matrix(), torch.arange(4096).remainder(256)],
    { CUDA: ["EACH(pack, 4)"] },
  ],
  "a search takes many values at once, of 16 bits too": [
    [torch.bucketize, matrix("bfloat16"), torch.zeros([999], { dtype: "bfloat16" })],
    { CUDA: ["__shared__ SearchTree"] },
  ],
  "a transposition goes by tiles": [[(x) => x.contiguous(), matrix().T], { CUDA: ["stage_tile<64", "load_pack<4>"] }],
  "a single tile is no loop over blocks": [
    [(x) => x.contiguous(), torch.zeros([64, 64]).T],
    { CUDA: ["stage_tile", "break;"] },
  ],
  "nor is a part of one": [[(x) => x.contiguous(), torch.zeros([40, 50]).T], { CUDA: ["stage_tile", "break;"] }],
  "a store through a mask moves whole vectors": [
    [(x, y) => x.at(y.gt(0)).set(1), matrix(), matrix()],
    { CUDA: ["load_pack<4>"] },
  ],
};

for (const [name, [[fn, ...args], expectations]] of Object.entries(CASES)) {
  test(name, () => {
    const kernels = kernelsOf(fn, ...args);
    for (const [target, marks] of Object.entries(expectations)) {
      const source = kernels.map(RENDERERS[target]).join("\n");
      for (const mark of marks)
        assert.equal(source.includes(mark.replace("!", "")), mark[0] !== "!", `${target}: ${mark}`);
    }
  });
}

test("a GPU adds up a row alone in the order that it does in a batch", () => {
  const packsOf = (rows) =>
    kernelsOf((x) => x.sum(1), torch.zeros([rows, 1001]))
      .map(RENDERERS.CUDA)[0]
      .match(/along_x\(\d+|EACH\(pack, \d+|load_pack<\d+/g);
  assert.deepEqual(packsOf(1), ["along_x(64", "EACH(pack, 16", "load_pack<1", "EACH(pack, 16"]);
  assert.deepEqual(packsOf(2), packsOf(1));
});

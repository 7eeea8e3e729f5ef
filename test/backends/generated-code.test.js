// What the speed of common programs rests on, as it shows in their code. Nothing is compiled.

import assert from "node:assert/strict";
import { test } from "node:test";
import { renderKernel as renderC } from "../../dist/backends/c/render/kernel.js";
import { sourceFile } from "../../dist/backends/c/unit.js";
import { renderKernel as renderCuda } from "../../dist/backends/cuda/render/kernel.js";
import * as torch from "../../dist/index.js";
import { kernelsOf } from "../support/plans.js";

process.env.FULMEN_CPU = "js";

const F = torch.nn.functional;

const inC = (isa, vectorBytes, registers) => (kernel) =>
  sourceFile([["kernel", renderC(kernel, { isa, vectorBytes, registers })]]);
const RENDERERS = {
  "AVX-512": inC("AVX-512", 64, 32),
  AVX2: inC("AVX2", 32, 16),
  NEON: inC("NEON", 16, 32),
  CUDA: (kernel) => renderCuda(kernel).text,
};

const matrix = (dtype = "float32") => torch.zeros([256, 512], { dtype });

/** For each program, what its kernels have on each target. `!` marks what they must lack. */
const CASES = {
  "a softmax computes each exponential once, in vectors": [
    [(x) => x.softmax(1), matrix()],
    { "AVX-512": ["vscalefps", "$kept0"], AVX2: ["vfmadd231ps", "$kept0"], NEON: ["fmla", "!expf("] },
  ],
  "it does so at any length": [
    [(x, n) => x.narrow(1, 0, n).softmax(1), matrix(), torch.symInt(300)],
    { AVX2: ["$kept0"] },
  ],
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
  "a norm of bfloat16 adds and rounds its operands once": [
    [(x, y) => F.layerNorm(x.add(y), [512]), matrix("bfloat16"), matrix("bfloat16")],
    { "AVX-512": ["$kept0", "!$kept1"] },
  ],
  "what is cheap is computed again": [
    [(x, y) => F.layerNorm(x.add(y), [512]), matrix(), matrix()],
    { "AVX-512": ["!$kept0"] },
  ],
  "of a chain of costly values only the last is kept": [
    [(x) => x.exp().tanh().div(x.exp().tanh().sum(1, true)), matrix()],
    { AVX2: ["$kept0", "!$kept1"] },
  ],
  "long rows of an odd length align their streamed stores": [
    [(x) => x.softmax(1), torch.zeros([256, 1023])],
    { "AVX-512": ["int _lead"], AVX2: ["int _lead"], NEON: ["!_lead"] },
  ],
  "rows of few bytes do not": [[torch.gt, torch.zeros([256, 1023]), torch.zeros([1023])], { "AVX-512": ["!_lead"] }],
  "float64 has vector functions too": [
    [(x) => x.exp().tanh().log(), matrix("float64")],
    { AVX2: ["exp_of_4_f64x4", "tanh_of_4_f64x4", "log_of_4_f64x4", "!_lane"], NEON: ["exp_of_4_f64x2"] },
  ],
  "their conditions stay as wide as their lanes": [[torch.log, matrix("float64")], { AVX2: ["!i32x4"] }],
  "a sum widens its floats in one instruction": [
    [(x) => x.sum(1), matrix()],
    { "AVX-512": ["vcvtps2pd"], AVX2: ["vcvtps2pd", "!__builtin_convertvector"] },
  ],
  "float16 is converted by instructions": [
    [(x) => x.mul(x), matrix("float16")],
    { "AVX-512": ["load_float16x16", "vcvtps2ph"], AVX2: ["load_float16x8", "vcvtps2ph"] },
  ],
  "without masked moves, whole vectors at the end of a row still move whole": [
    [(x) => x.narrow(1, 0, 27).exp(), matrix("bfloat16")],
    { AVX2: ["(~mask)) return load_u16x8(p)", "(~mask)) store_u16x8(p, x)"], NEON: ["(~mask)) return load_u16x4(p)"] },
  ],
  "a mask is counted in narrow lanes": [
    [(x) => x.index(x.gt(0)).sum().div(x.gt(0).sum()), matrix()],
    { "AVX-512": ["i32x16 _running"], AVX2: ["i32x8 _running"] },
  ],
  "positions are compacted a vector at a time": [
    [(x) => torch.where(x.flatten().gt(0)), matrix()],
    { "AVX-512": ["vpcompressq"], AVX2: ["kept_lanes_of_4[kept]", "vmovntps"] },
  ],
  "a long mask is read once, into bits, by a fixed group of threads at any length": [
    [(x) => torch.where(x.gt(0)), torch.zeros([100_001])],
    {
      "AVX-512": ["shiftLeft_int32_i32x16", "popcount"],
      AVX2: ["shiftLeft_int32_i32x8"],
      CUDA: ["along_x(8, 32)", "__popc", "!blockDim", "!u64 places"],
    },
  ],
  "a bfloat16 result is rounded once, and streamed": [
    [(x) => x.exp(), matrix("bfloat16")],
    {
      "AVX-512": ["stream_u16x16", "!= round_to_bfloat16"],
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
    { "AVX-512": ["vpermt2ps"], AVX2: ["vpermps", "vpmovmskb"], CUDA: ["__shared__ SearchTree"] },
  ],
  "a transposition goes by tiles": [
    [(x) => x.contiguous(), matrix().T],
    { AVX2: ["transpose_i32x8", "!load_strided"], NEON: ["transpose_i32x4"], CUDA: ["stage_tile<64", "load_pack<4>"] },
  ],
  "tiles follow their source's memory, and each fetches the next": [
    [(x) => x.contiguous(), matrix().T],
    { "AVX-512": ["for (; $tile_i0_ < _stop", "i0 * 512 + i1 + 64), 0, 2)"] },
  ],
  "a single tile is no loop over blocks": [
    [(x) => x.contiguous(), torch.zeros([64, 64]).T],
    { CUDA: ["stage_tile", "break;"] },
  ],
  "nor is a part of one": [[(x) => x.contiguous(), torch.zeros([40, 50]).T], { CUDA: ["stage_tile", "break;"] }],
  "a long run of memory is fetched ahead": [
    [(x) => x.square().sum(), matrix()],
    { "AVX-512": ["+ 512), 0, 3)"], NEON: ["__builtin_prefetch"] },
  ],
  "short runs are not": [[(x) => x.narrow(1, 0, 64).neg(), matrix()], { "AVX-512": ["!__builtin_prefetch"] }],
  "half lines are not streamed between gathers": [
    [(x, at) => x.flatten().index(at), matrix(), torch.arange(4096)],
    { "AVX-512": ["vgatherqps", "!vmovntps"] },
  ],
  "a store through a mask moves whole vectors": [
    [(x, y) => x.at(y.gt(0)).set(1), matrix(), matrix()],
    { AVX2: ["stream_f32x8", "!_lane"], CUDA: ["load_pack<4>"] },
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

test("the polynomials of a step's vectors take turns", () => {
  const [source] = kernelsOf(torch.tanh, matrix()).map(RENDERERS.AVX2);
  const copies = [...source.matchAll(/p_(\d) = horner_step/g)].map(([, copy]) => copy);
  assert.equal(copies.join(""), "0123".repeat(4));
});

test("a step asks once for each line of the cache", () => {
  const [kernel] = kernelsOf((x) => x.sum(1), torch.zeros([256, 8192]));
  const prefetches = (target) => RENDERERS[target](kernel).split("__builtin_prefetch").length - 1;
  assert.deepEqual(["AVX-512", "AVX2", "NEON"].map(prefetches), [4, 2, 1]);
});

test("a softmax divides once for each row", () => {
  const [{ body }] = kernelsOf((x) => x.softmax(1), matrix());
  const divisions = (statements) => statements.filter(({ op }) => op === "div").length;
  assert.deepEqual([divisions(body), divisions(body.flatMap((loop) => loop.body ?? []))], [1, 0]);
});

// What can be checked with CUDA's compiler alone, where there is no GPU.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { describe, test } from "node:test";
import { CUDA_MAJORS, OLDEST_CAPABILITY } from "../../dist/backends/cuda/api/libraries.js";
import { loadCompiler } from "../../dist/backends/cuda/api/nvrtc.js";
import { Access, dependencies, useOf } from "../../dist/backends/cuda/graph.js";
import { compilerOptions, fileText, moduleText } from "../../dist/backends/cuda/modules.js";
import { renderKernel } from "../../dist/backends/cuda/render.js";
import { hasVariant, maxWidthOf, variantOf } from "../../dist/backends/cuda/routines/attention-variants.js";
import { convolution, convolutionBackward } from "../../dist/backends/cuda/routines/convolution/index.js";
import { copyFile } from "../../dist/backends/cuda/routines/copy.js";
import { gemmFile } from "../../dist/backends/cuda/routines/gemm.js";
import { gemvFile, gemvMmaFile } from "../../dist/backends/cuda/routines/gemv.js";
import { groupedGemmFile, tilingOf } from "../../dist/backends/cuda/routines/grouped.js";
import { denseCopyFile } from "../../dist/backends/cuda/routines/matmul.js";
import { radixSortFile, sortFile } from "../../dist/backends/cuda/routines/sort.js";
import { topkFile } from "../../dist/backends/cuda/routines/topk.js";
import { targetOf } from "../../dist/backends/cuda/target.js";
import * as torch from "../../dist/index.js";
import { kernelsOf, planOf } from "../support/plans.js";
import { contiguous } from "./calls.js";
import { CHECKED_GATHER, FAMILIES } from "./cases/kernels.js";
import { transpositions } from "./cases/vector-kernels.js";

const CARD = { name: "any", capability: 90, driverMajor: CUDA_MAJORS[0] };

function findCompiler(card) {
  try {
    return loadCompiler(card);
  } catch {
    return undefined;
  }
}

const compile = findCompiler(CARD);
/** Only NVRTC 12 knows that card. */
const compileForOldest = findCompiler({ ...CARD, capability: OLDEST_CAPABILITY });

function assertCompiles(sources, capability, compiler = compile) {
  const named = sources.map((source, position) => [`kernel_${position}`, source]);
  const cubin = Buffer.from(compiler(moduleText(named), compilerOptions(capability)).finish());
  for (const [name] of named) assert.ok(cubin.includes(`.text.${name}\0`), `${name} is missing`);
}

const HOPPER = { capability: 90, multiprocessors: 132, maxSharedBytes: 227 * 1024 };
const AMPERE = { capability: 86, multiprocessors: 84, maxSharedBytes: 99 * 1024 };

const problemOf = (isBackward, dtype, width, maskDtype, hasDropout = false) => ({
  isBackward,
  dtype,
  keyWidth: width,
  valueWidth: width,
  maskDtype,
  hasDropout,
  hasBiasGradient: isBackward && maskDtype === "float32",
});

test("attention's tiles are whole, and fit the shared memory of any GPU that claims it", () => {
  for (const gpu of [HOPPER, AMPERE])
    for (const dtype of ["float16", "float32"])
      for (const isBackward of [false, true])
        for (let width = 1; width <= maxWidthOf(dtype, isBackward); width++) {
          const problem = problemOf(isBackward, dtype, width);
          if (!hasVariant(gpu, problem)) continue;
          const { stepRows, sharedBytes } = variantOf(gpu, problem, "long", true);
          assert.ok(stepRows >= 16 && sharedBytes + 1024 <= gpu.maxSharedBytes, JSON.stringify(problem));
        }
});

/** The files that a convolution and its gradients start to compile, for images with their channels last. */
function convolutionFiles(gpu, dtype, { batch = 32, channels, outputs = channels, groups = 1, side = 28 }, fused) {
  const tensor = (count, buffer) => {
    return { dtype, buffer, shape: [batch, count, side, side], strides: [count * side * side, 1, count * side, count] };
  };
  const [x, y] = [tensor(channels, -1), tensor(outputs, fused?.results[0].buffer)];
  const weight = contiguous(dtype, null, [outputs, channels / groups, 3, 3]);
  const sliding = { taps: 3, stride: 1, dilation: 1, margins: [1, 1] };
  const attributes = { groups, slidings: [sliding, sliding], isTransposed: false, wanted: [true, true] };
  const files = new Set();
  for (const [claim, call] of [
    [convolution, { operands: [x, weight], results: [y], attributes, epilogue: fused?.epilogue }],
    [convolutionBackward, { operands: [y, x, weight], results: [x, weight], attributes }],
  ])
    claim(call, { gpu, prefetch: (file) => files.add(file) }).prepare(undefined, call);
  return [...files];
}

describe("NVRTC", { skip: !compile && "NVRTC is not installed" }, () => {
  test("compiles a kernel of each family for an old GPU", () => {
    const kernels = [...Object.values(FAMILIES), transpositions].map((build) => build().next().value.kernel);
    assertCompiles(
      [...kernels, CHECKED_GATHER].map((kernel) => renderKernel(kernel)),
      75,
    );
  });

  test("survives a gather over a few short rows, on which some versions crash if the loop over blocks is left in", () => {
    const [x, labels] = [torch.zeros([3, 3]), torch.arange(3)];
    const loss = (row) => torch.nn.functional.crossEntropy(x.mul(row).index(row.gt(0)), labels.index(row.gt(0)));
    assertCompiles(
      kernelsOf(torch.vmap(loss), x).map((kernel) => renderKernel(kernel)),
      90,
    );
  });

  test("compiles a table of parts, for any GPU", () => {
    const [kernel] = kernelsOf(
      (...xs) => xs.map((x) => x.mul(xs[0].shape[0]).exp()),
      ...[2, 3, 4, 5].map((n) => torch.ones(n)),
    );
    assert.ok(renderKernel(kernel).takesTable);
    assertCompiles([renderKernel(kernel)], 75);
  });

  test("compiles atomic additions of vectors, which only a new GPU gets", () => {
    const kernelOf = ([dtype, width]) => {
      const [table, rows] = [9, 4].map((count) => torch.ones([count, width], { dtype }));
      return kernelsOf((x, at, y) => void x.indexAdd_(0, at, y), table, torch.arange(4), rows).find(
        ({ collides }) => collides,
      );
    };
    const kernels = [
      ["float32", 8],
      ["float32", 5],
      ["float16", 8],
      ["float16", 4],
      ["bfloat16", 8],
    ].map(kernelOf);
    const widthsOn = (capability) =>
      kernels.map((kernel) => renderKernel(kernel, targetOf(capability)).schedule.loop.width);
    assert.deepEqual(widthsOn(90), [4, 1, 8, 4, 8]);
    assert.deepEqual(widthsOn(80), [1, 1, 1, 1, 1]);
    assertCompiles(
      kernels.map((kernel) => renderKernel(kernel, targetOf(90))),
      90,
    );
  });

  const FILES = [
    [gemvMmaFile("bfloat16", "bfloat16", 0), "gemv"],
    [gemvMmaFile("float16", "float32", 0), "gemv"],
    [gemvMmaFile("float16", "float16", 8), "gemv"],
    [gemvFile("bfloat16", "float32", true, 8, 1, 0), "gemv"],
    [gemvFile("float64", "float64", false, 1, 2, 1), "gemv"],
    [gemmFile("bfloat16", "bfloat16"), "gemm"],
    [copyFile(), "copy"],
    [denseCopyFile("bfloat16"), "dense_copy"],
    [sortFile("bfloat16"), "sort_runs", "merge_runs"],
    [radixSortFile("int64"), "count_digits", "scan_counts", "move_keys"],
    [topkFile("float16", 256, 32, 1024), "topk"],
  ];
  for (const [{ text }, ...names] of FILES) {
    test(`compiles the hand-written ${names.join(", ")}`, () => {
      const cubin = Buffer.from(compile(fileText(text), compilerOptions(80)).finish());
      for (const name of names) assert.ok(cubin.includes(`.text.${name}\0`), `${name} is missing`);
    });
  }

  for (const [gpu, problem, ...names] of [
    [HOPPER, problemOf(false, "bfloat16", 128), "attention", "merge_splits"],
    [HOPPER, problemOf(true, "float16", 64, "float32", true), "query_gradient"],
    [HOPPER, problemOf(true, "bfloat16", 96), "query_gradient"],
    [AMPERE, problemOf(false, "float32", 7, "float32", true), "attention"],
    [AMPERE, problemOf(true, "bfloat16", 32, "bool"), "key_and_value_gradients"],
  ]) {
    test(`compiles the hand-written ${names.join(", ")} in ${problem.dtype}, for sm_${gpu.capability}`, () => {
      const { text } = variantOf(gpu, problem, "long", problem.keyWidth % 8 === 0).file;
      const cubin = Buffer.from(compile(fileText(text), compilerOptions(gpu.capability)).finish());
      for (const name of names) assert.ok(cubin.includes(`.text.${name}\0`), `${name} is missing`);
    });
  }

  for (const [gpu, dtype, sizes] of [
    [HOPPER, "bfloat16", { channels: 64 }],
    [AMPERE, "float16", { channels: 64, outputs: 24 }],
    [AMPERE, "float32", { channels: 64, groups: 64 }],
  ]) {
    test(`compiles convolutions in ${dtype} with an epilogue, for sm_${gpu.capability}`, () => {
      const outputs = sizes.outputs ?? sizes.channels;
      const operands = [[64, 64], [64, outputs], [outputs]].map((shape) => torch.zeros(shape, { dtype }));
      const { steps } = planOf((a, b, scale) => a.matmul(b).mul(scale).relu(), ...operands);
      const files = convolutionFiles(gpu, dtype, sizes, steps.find(({ action }) => action.epilogue).action);
      // To pack and to merge, and one for each of the three tensors.
      assert.equal(files.length, 4);
      for (const { text } of files)
        assert.ok(compile(fileText(text), compilerOptions(gpu.capability)).finish().length > 0);
    });
  }

  for (const [gpu, dtype, isOuter, stacks] of [
    [HOPPER, "bfloat16", false, 8],
    [AMPERE, "float16", true, 1],
    [AMPERE, "float64", false, 1],
  ]) {
    test(`compiles the hand-written grouped_gemm in ${dtype}, for sm_${gpu.capability}`, () => {
      const tiling = tilingOf(gpu, { dtype, isOuter, groups: 8, m: 1024, n: 4096, k: 1024 }, true);
      const { text } = groupedGemmFile(dtype, tiling, [isOuter, true], stacks);
      assert.ok(
        Buffer.from(compile(fileText(text), compilerOptions(gpu.capability)).finish()).includes(".text.grouped_gemm\0"),
      );
    });
  }

  test("compiles on other threads, for code that waits with or without the event loop", async () => {
    const [first, second] = [1, 2].map((n) => compile(`extern "C" __global__ void k${n}() {}`, compilerOptions(80)));
    first.start();
    assert.equal(await second.start(), 0);
    assert.ok(Buffer.from(first.finish()).includes(".text.k1") && Buffer.from(second.finish()).includes(".text.k2"));
  });

  test("leaves a process that signals can end, or that hears them if it listens", () => {
    const endOf = (signal, before = "") => {
      const script = `import { loadCompiler } from "${new URL("../../dist/backends/cuda/api/nvrtc.js", import.meta.url)}";
        ${before};
        loadCompiler(${JSON.stringify(CARD)})('extern "C" __global__ void k() {}', ${JSON.stringify(compilerOptions(80))}).finish();
        process.kill(process.pid, "${signal}");
        setTimeout(() => {}, 60_000);`;
      const limit = { timeout: 20_000, killSignal: "SIGKILL" };
      const ended = spawnSync(process.execPath, ["--input-type=module", "-e", script], limit);
      return ended.signal ?? ended.status;
    };
    assert.deepEqual([endOf("SIGINT"), endOf("SIGTERM")], ["SIGINT", "SIGTERM"]);
    assert.equal(endOf("SIGINT", 'process.on("SIGINT", () => process.exit(7))'), 7);
  });

  test("passes on the compiler's messages", () => {
    assert.throws(() => compile("int x = missing;", compilerOptions(80)).finish(), /"missing" is undefined/);
  });
});

describe("NVRTC 12", { skip: !compileForOldest && "NVRTC 12 is not installed" }, () => {
  test("compiles a kernel of each family, and atomic additions of each dtype, for the oldest GPU", () => {
    const kernels = [...Object.values(FAMILIES), transpositions].map((build) => build().next().value.kernel);
    const additions = ["float16", "bfloat16", "float32", "float64", "int8", "int64"].flatMap((dtype) =>
      kernelsOf(
        (x, at, y) => void x.indexAdd_(0, at, y),
        torch.ones([9], { dtype }),
        torch.arange(4),
        torch.ones([4], { dtype }),
      ),
    );
    const table = kernelsOf((...xs) => xs.map((x) => x.exp()), ...[2, 3, 4, 5].map((n) => torch.ones(n)));
    const sources = [...kernels, ...additions, ...table].map((kernel) =>
      renderKernel(kernel, targetOf(OLDEST_CAPABILITY)),
    );
    assertCompiles(sources, OLDEST_CAPABILITY, compileForOldest);
  });

  test("compiles the hand-written files that the oldest GPU gets, and the newest one's attention", () => {
    const files = [
      gemvFile("bfloat16", "float32", true, 8, 1, 0),
      gemvFile("float16", "float16", false, 1, 2, 1),
      gemmFile("bfloat16", "bfloat16"),
      copyFile(),
      denseCopyFile("float16"),
      sortFile("bfloat16"),
      radixSortFile("float32"),
      topkFile("float16", 256, 32, 1024),
    ].map((file) => [file, OLDEST_CAPABILITY]);
    const attention = variantOf(HOPPER, problemOf(false, "bfloat16", 64), "long", true).file;
    for (const [{ text }, capability] of [...files, [attention, HOPPER.capability]])
      assert.ok(compileForOldest(fileText(text), compilerOptions(capability)).finish().length > 0);
  });
});

test("a graph's kernels wait for those whose memory they share, and for no others", () => {
  const [reads, writes] = [Access.read, Access.write].map((access) => (block) => useOf(block, access));
  const launches = [
    [writes(0)],
    [reads(0), writes(1)],
    [reads(0), writes(2)],
    [reads(0), reads(1), reads(2), writes(3)],
    [writes(0)],
    [writes(4), reads(4)],
  ];
  assert.deepEqual(dependencies(launches), [[], [0], [0], [1, 2], [3], []]);
});

test("a graph's checks overlap, and so do the writes that look at their record, but never the two kinds", () => {
  const [check, write] = [[useOf(0, Access.atomic)], [useOf(0, Access.read)]];
  assert.deepEqual(dependencies([check, check, write, write, check, write]), [[], [], [0, 1], [0, 1], [2, 3], [4]]);
});

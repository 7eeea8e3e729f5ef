// The bundle that Node imports, whose code generators load when they are first called.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as esbuild from "esbuild";
import { needsCompiler } from "../backends/c/harness.js";
import { elsewhere, root } from "../support/process.js";

async function stages(torch) {
  const { cache } = (await import("node:module")).createRequire(`${process.cwd()}/`);
  const loaded = () => Object.keys(cache).flatMap((path) => /bundled-(\w+)\.cjs$/.exec(path)?.[1] ?? []);
  const imported = loaded();
  const sum = torch
    .ones([2, 3])
    .matmul(torch.ones([3, 2]))
    .add(1)
    .sum()
    .item();
  const computed = loaded();
  torch.cuda.isAvailable();
  return { imported, sum, computed, asked: loaded() };
}

test("small work loads no code generator, and a question about CUDA loads that one alone", () => {
  const { result } = elsewhere(stages, { FULMEN_CPU: "auto" });
  assert.deepEqual(result, { imported: [], sum: 16, computed: [], asked: ["cuda"] });
});

test("native kernels and routines come from the part for C", needsCompiler, () => {
  const { result } = elsewhere(stages, { FULMEN_CPU: "native" });
  assert.deepEqual(result, { imported: [], sum: 16, computed: ["c"], asked: ["c", "cuda"] });
});

test("a bundler for Node takes the plain modules, since it would not find the parts", async () => {
  const { metafile } = await esbuild.build({
    stdin: { contents: 'export * from "fulmen"; export * from "fulmen/models";', resolveDir: root },
    absWorkingDir: root,
    platform: "node",
    format: "esm",
    bundle: true,
    write: false,
    metafile: true,
  });
  const inputs = Object.keys(metafile.inputs);
  assert.ok(inputs.includes("dist/backends/cuda/backend.js"));
  assert.deepEqual(
    inputs.filter((path) => path.startsWith("dist/node/")),
    [],
  );
});

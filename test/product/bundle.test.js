// The bundle that Node imports, whose code generators load when they are first called.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setFlagsFromString } from "node:v8";
import * as esbuild from "esbuild";
import { compileCached, writeCodeCache } from "../../dist/host/code-cache.js";
import { needsCompiler } from "../backends/c/harness.js";
import { folderWith } from "../support/folders.js";
import { elsewhere, root } from "../support/process.js";

async function stages(torch) {
  const [session, parts] = [new (await import("node:inspector")).Session(), []];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => parts.push(/bundled-(c|cuda)\.cjs$/.exec(params.url)?.[1]));
  session.post("Debugger.enable");
  const loaded = () => parts.filter(Boolean);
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

describe("a file's bytecode", () => {
  test("is taken by V8, for each file of the bundle", () => {
    const folder = join(root, "dist/node");
    const files = readdirSync(folder).filter((name) => /^bundled-.*\.cjs$/.test(name));
    assert.ok(files.length >= 3);
    for (const name of files) assert.equal(compileCached(join(folder, name)).cachedDataRejected, false, name);
  });

  test("is what an import runs, unless source maps are on", () => {
    async function isRequired() {
      const { cache } = (await import("node:module")).createRequire(`${process.cwd()}/`);
      return Object.keys(cache).some((path) => path.endsWith("bundled-index.cjs"));
    }
    assert.equal(elsewhere(isRequired).result, false);
    assert.equal(elsewhere(isRequired, {}, ["--enable-source-maps"]).result, true);
  });

  test("is left aside once the text has changed, though not in length", (t) => {
    const path = join(folderWith(t, { "file.cjs": "return 1" }), "file.cjs");
    writeCodeCache(path, setFlagsFromString);
    writeFileSync(path, "return 2");
    assert.equal(compileCached(path).runInThisContext()(), 2);
  });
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

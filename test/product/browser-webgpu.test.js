// WebGPU in Chromium, on its software adapter: on a page's main thread, and in a worker.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as esbuild from "esbuild";
import { ISOLATED, serveFolders } from "../../examples/web/files.js";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { scratch } from "../support/folders.js";
import { root } from "../support/process.js";

const APP = `
import * as torch from "fulmen";
import { Mixtral, Tokenizer } from "fulmen/models";
import { backendOf } from "./dist/runtime/devices.js";

function attempt(fn) {
  try {
    return fn();
  } catch ({ message }) {
    return /dataAsync|webgpu.start/.exec(message)?.[0] ?? message;
  }
}

export async function compute() {
  const early = attempt(() => torch.ones([1], { device: "webgpu" }));
  await torch.setDefaultDevice("webgpu");
  const x = torch.tensor([1, -2, 3]);
  const positive = await torch.jit((x) => x.index(x.gt(0))).async(x);
  const failure = await x.index(torch.tensor([7n])).dataAsync().catch(({ code }) => code);
  return [early, torch.describeBackend().slice(0, 6), [...(await positive.dataAsync())], failure, attempt(() => x.sum().item())];
}

export async function generate() {
  const [model, tokenizer] = [await Mixtral.fromPretrained("model", { device: "webgpu" }), await Tokenizer.fromPretrained("model")];
  const tokens = tokenizer.encode("To be, or not");
  for await (const token of model.generateStream(torch.tensor([tokens], { dtype: "int64" }), { maxNewTokens: 3 })) tokens.push(token);
  return tokenizer.decode(tokens);
}

/** The most megabytes that a loop holds, whose results come to 1,200. No kernel fills them, which would take long. */
export async function loop() {
  const backend = backendOf("webgpu");
  for (let i = 0; i < 150; i++) {
    backend.releaseWith({}, backend.allocate(2 ** 23));
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  return torch.metrics().peakBytes / 2 ** 20;
}

export const computeInWorker = () =>
  new Promise((resolve, reject) => {
    Object.assign(new Worker(import.meta.url, { type: "module" }), { onmessage: ({ data }) => resolve(data), onerror: reject });
  });

if (!globalThis.document) compute().catch(String).then(postMessage);`;

const STRICT = { "content-security-policy": "script-src 'self' 'wasm-unsafe-eval'; worker-src 'self' blob:" };

test("WebGPU works in a page, and its reads block in an isolated page's worker", IN_A_BROWSER, async (t) => {
  const out = scratch(t);
  const { metafile } = await esbuild.build({
    stdin: { contents: APP, resolveDir: root },
    format: "esm",
    bundle: true,
    splitting: true,
    keepNames: true,
    metafile: true,
    outdir: out,
  });
  const [driver] = Object.values(metafile.outputs).filter(({ inputs }) => /webgpu\/gpu\.js/.test(Object.keys(inputs)));
  assert.match(driver.entryPoint, /open-portable/, "a page that does not start WebGPU would load it");
  writeFileSync(join(out, "index.html"), "<!doctype html>");

  const { page, errors } = await openPage(t);
  const call = (name) => page.evaluate(`import("./stdin.js").then((app) => app.${name}())`);
  const outcome = (read) => ["webgpu.start", "WebGPU", [1, 3], "FULMEN_CHECK", read];
  async function visit(headers) {
    const server = await serveFolders({ "/model/": join(root, "examples/mixtral-small"), "/": out }, headers);
    t.after(server.close);
    await page.goto(server.url);
  }

  await visit({ ...STRICT, ...ISOLATED });
  assert.deepEqual(await call("compute"), outcome("dataAsync"));
  assert.deepEqual(await call("computeInWorker"), outcome(2));
  const megabytes = await call("loop");
  assert.ok(megabytes < 900, `a loop held ${megabytes} MB`);

  await visit(STRICT);
  assert.deepEqual(await call("computeInWorker"), outcome("dataAsync"));
  assert.equal(await call("generate"), "To be, or nothing but");
  assert.deepEqual(errors, []);
});

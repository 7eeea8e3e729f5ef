import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as esbuild from "esbuild";
import * as vite from "vite";
import { ISOLATED, serveFolders } from "../../examples/web/files.js";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { scratch } from "../support/folders.js";
import { root } from "../support/process.js";

const PAGE = '<!doctype html><script type="module" src="./main.js"></script>';

const APP = `
import * as torch from "fulmen";
import { Mixtral, Tokenizer } from "fulmen/models";

let linearMemory;
WebAssembly.Memory = new Proxy(WebAssembly.Memory, { construct: (Memory, limits) => (linearMemory = new Memory(...limits)) });

async function main() {
  const layer = new torch.nn.Linear(2, 1);
  const optimizer = new torch.optim.SGD(layer.parameters(), { lr: 0.1 });
  const step = torch.jit((x) => {
    optimizer.zeroGrad();
    layer.forward(x.index(x.sum(1).gt(0))).sub(3).square().mean().backward();
    optimizer.step();
  });
  for (let i = 0; i < 50; i++) await step.async(torch.tensor([[1, 1], [-5, 1]]));

  const model = await Mixtral.fromPretrained("model");
  const tokenizer = await Tokenizer.fromPretrained("someone/small", { revision: "v1" });
  const prompt = tokenizer.applyChatTemplate([{ role: "user", content: "To be" }], { chatTemplate: "{{ messages[0].content }}, or not" });
  const tokens = model.generate(torch.tensor([prompt], { dtype: "int64" }), { maxNewTokens: 3 });
  const learnt = layer.forward(torch.ones([2])).item().toFixed(2);
  const text = tokenizer.decode(await tokens.dataAsync());
  const branches = (await torch.export.load("branches.pt2")).module();
  const exported = branches.forward(torch.ones([2, 3])).sum().item();

  // No garbage is reported inside this loop, whose results come to 800 MB.
  const kept = torch.arange(5);
  let x = torch.zeros([2 ** 20]);
  for (let i = 0; i < 200; i++) x = x.add(1);
  const looped = [x.mean().item(), kept.sum().item(), linearMemory.buffer.byteLength < 300e6];

  torch.setNumThreads(3);
  const square = torch.ones([500, 500]);
  const product = (await torch.jit((a) => a.matmul(a).mean()).async(square)).item();
  return [torch.describeBackend().replace("relaxed ", ""), looped, product, torch.cuda.isAvailable(), learnt, text, exported];
}
globalThis.outcome = main();`;

const BUNDLERS = {
  async esbuild(folder, out) {
    const { warnings } = await esbuild.build({ entryPoints: [join(folder, "main.js")], bundle: true, outdir: out });
    assert.deepEqual(warnings, []);
    writeFileSync(join(out, "index.html"), PAGE);
  },
  vite: (folder, out) => vite.build({ root: folder, logLevel: "error", build: { outDir: out } }),
};

const STRICT = { "content-security-policy": "script-src 'self' 'wasm-unsafe-eval'; worker-src blob:" };

for (const [name, bundle] of Object.entries(BUNDLERS)) {
  test(`the package bundles with ${name}, and trains and generates in a browser`, IN_A_BROWSER, async (t) => {
    const folder = scratch(t);
    const out = join(folder, "out");
    mkdirSync(join(folder, "node_modules"));
    symlinkSync(root, join(folder, "node_modules", "fulmen"), "junction");
    writeFileSync(join(folder, "main.js"), APP);
    writeFileSync(join(folder, "index.html"), PAGE);
    await bundle(folder, out);
    cpSync(join(root, "examples", "mixtral-small"), join(out, "model"), { recursive: true });
    cpSync(join(root, "test/interop/programs/fixtures/branches.pt2"), join(out, "branches.pt2"));

    const { page, errors } = await openPage(t);
    // The page's requests to the hub are answered here, and never leave the browser.
    await page.route("https://huggingface.co/**", (route) => {
      const [, name = "absent"] = route.request().url().split("/someone/small/resolve/v1/");
      const path = join(out, "model", name);
      const headers = { "access-control-allow-origin": "*" };
      return route.fulfill(existsSync(path) ? { path, headers } : { status: 404, headers });
    });
    const workers = [];
    page.on("worker", (worker) => workers.push(worker));
    for (const [headers, threads] of [
      [STRICT, "1 thread"],
      [{ ...STRICT, ...ISOLATED }, "3 threads"],
    ]) {
      const server = await serveFolders({ "/": out }, headers);
      t.after(server.close);
      await page.goto(server.url);
      assert.deepEqual(
        [await page.evaluate("outcome"), errors],
        [[`WebAssembly (SIMD, ${threads})`, [200, 10, true], 500, false, "3.00", "To be, or nothing but", 12], []],
      );
    }
    if (workers.length === 0) await page.waitForEvent("worker");
  });
}

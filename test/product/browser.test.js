import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { test } from "node:test";
import * as esbuild from "esbuild";
import * as vite from "vite";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { scratch } from "../support/folders.js";
import { root } from "../support/process.js";

const PAGE = '<!doctype html><script type="module" src="./main.js"></script>';

const APP = `
import * as torch from "fulmen";
import { Mixtral, Tokenizer } from "fulmen/models";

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
  return [torch.describeBackend(), torch.cuda.isAvailable(), learnt, text, exported];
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

async function serve(t, folder) {
  const types = { ".html": "text/html", ".js": "text/javascript" };
  const server = createServer(({ url }, response) =>
    readFile(join(folder, url)).then(
      (bytes) =>
        response.writeHead(200, { "content-type": types[extname(url)] ?? "application/octet-stream" }).end(bytes),
      () => response.writeHead(404).end(),
    ),
  );
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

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
    await page.goto(`${await serve(t, out)}/index.html`);
    assert.deepEqual(
      [await page.evaluate("outcome"), errors],
      [["JavaScript", false, "3.00", "To be, or nothing but", 12], []],
    );
  });
}

// WebAssembly in a page, under the policies that a site may have.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { ISOLATED, serveFolders } from "../../examples/web/files.js";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { scratch } from "../support/folders.js";
import { root } from "../support/process.js";

test("a page", IN_A_BROWSER, async (t) => {
  const folder = scratch(t);
  // Playwright's own scripts may evaluate strings whatever the policy, so each job starts from a timer.
  const contents = `import * as torch from "fulmen";
    globalThis.run = (job) => new Promise((resolve) => setTimeout(resolve)).then(() => job(torch));`;
  await build({ stdin: { contents, resolveDir: root }, bundle: true, format: "esm", outfile: join(folder, "main.js") });
  writeFileSync(join(folder, "index.html"), '<!doctype html><script type="module" src="main.js"></script>');
  const { page, errors } = await openPage(t);

  async function under(policy, job) {
    const server = await serveFolders({ "/": folder }, { ...ISOLATED, "content-security-policy": policy });
    t.after(server.close);
    await page.goto(server.url);
    return page.evaluate(`run(${job})`);
  }
  const WASM = "script-src 'self' 'wasm-unsafe-eval'";

  await t.test("multiplies with relaxed SIMD, and gives timers their turns meanwhile", async () => {
    async function job(torch) {
      // Only a fused multiply-add keeps the 2 ** -26 of (1 + 2 ** -13) * (1 - 2 ** -13) - 1.
      const rows = torch.tensor([-1, 1 + 2 ** -13]).repeat([8, 1]);
      const fused = rows.matmul(torch.tensor([[1], [1 - 2 ** -13]]).repeat([1, 8])).max();
      const [square, squared] = [torch.ones([1200, 1200]), torch.jit((a) => a.matmul(a).mean())];
      let turns = 0;
      setInterval(() => turns++);
      return [torch.describeBackend().split(",")[0], fused.item(), (await squared.async(square)).item(), turns > 1];
    }
    assert.deepEqual(await under(`${WASM}; worker-src blob:`, job), [
      "WebAssembly (relaxed SIMD",
      -(2 ** -26),
      1200,
      true,
    ]);
  });

  await t.test("that forbids workers goes on with one thread", async () => {
    async function job(torch) {
      torch.setNumThreads(3);
      const product = () =>
        torch
          .ones([300, 300])
          .matmul(torch.ones([300, 300]))
          .mean()
          .item();
      const first = product();
      for (let i = 0; i < 1000 && !torch.describeBackend().includes("1 thread"); i++)
        await new Promise((resolve) => setTimeout(resolve, 10));
      return [first, product(), torch.describeBackend().split(", ")[1]];
    }
    assert.deepEqual(await under(`${WASM}; worker-src 'none'`, job), [300, 300, "1 thread)"]);
  });

  await t.test("that forbids all code is told what to allow", () =>
    assert.rejects(
      under("script-src 'self'", (torch) => torch.ones([2]).sum().item()),
      /allow 'wasm-unsafe-eval'/,
    ),
  );
  assert.deepEqual(errors, []);
});

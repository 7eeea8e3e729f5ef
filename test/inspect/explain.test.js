import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";
import * as torch from "../../dist/index.js";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { scratch } from "../support/folders.js";
import { elsewhere, node } from "../support/process.js";

test("explain gives each compile's cause, each kernel's operations, and what kept others apart", () => {
  const f = torch.jit((x) => x.exp().add(1).mm(x.t()));
  for (const rows of [2, 3]) f(torch.ones([rows, 4]));
  const text = torch.explain(f);
  assert.match(text, /compile 2, called at explain.test.js:\d+: args\[0\].shape was \[2, 4\] and is now \[3, 4\]/);
  assert.match(text, /#1 kernel.*\n +exp, add at explain.test.js:\d+\n +stored because matmul reads it/);
  assert.match(text, /#2 matmul.*from #1/);
});

test("the metrics name the lines that waited", () => {
  torch.resetMetrics();
  for (let i = 0; i < 3; i++) torch.ones([2]).sum().item();
  assert.match(torch.metricsReport(), /hostSyncs +3\n.*the host waited at.*explain.test.js:\d+ +3 /s);
});

test("source lines follow source maps", (t) => {
  const folder = scratch(t);
  const library = new URL("../../dist/index.js", import.meta.url).href;
  const lines = [
    `import * as torch from "${library}";`,
    "type Unused = 1;",
    "",
    "const f = torch.jit((x: torch.Tensor) => x.exp());",
  ];
  writeFileSync(
    join(folder, "model.ts"),
    `${lines.join("\n")}\nf(torch.ones(1)); console.log(String(torch.lastTraces(f)[0]));`,
  );
  buildSync({
    entryPoints: [join(folder, "model.ts")],
    outfile: join(folder, "out.mjs"),
    sourcemap: true,
    minify: true,
  });
  assert.match(node(["--enable-source-maps", join(folder, "out.mjs")]).stdout, /exp\(f32\[1\]\) at model.ts:4/);
});

test("FULMEN_JIT=check does each write and draw once, and finds a write that the trace froze", () => {
  const { result } = elsewhere(
    (torch) => {
      const [w, total] = [torch.ones([1]).requiresGrad_(), torch.zeros([1])];
      const optimizer = new torch.optim.SGD([w], { lr: 0.25, momentum: 0.5 });
      let amount = 1;
      const step = torch.jit(() => {
        optimizer.zeroGrad();
        w.sum().backward();
        optimizer.step();
        total.add_(amount);
        return torch.rand([2]);
      });
      step();
      step();
      const seen = [w.item(), total.item()];
      amount = 5;
      try {
        step();
      } catch (error) {
        return [...seen, error.message];
      }
    },
    { FULMEN_JIT: "check" },
  );
  assert.deepEqual(result.slice(0, 2), [0.375, 2]);
  assert.match(result[2], /element 0 of a tensor that it writes to is 3 compiled, and 7 plain/);
});

test("the report shows the slowest step with its line, and users' names as text", IN_A_BROWSER, async (t) => {
  const name = '<img src=x onerror="throw 1">';
  const total = torch.zeros([]);
  const { [name]: fn } = {
    [name](x) {
      const product = x.mm(x);
      total.add_(product.index(0).tanh().sum());
    },
  };
  const path = join(scratch(t), "report.html");
  await torch.saveReport(torch.jit(fn), [torch.ones([300, 300])], path);
  assert.equal(total.item(), 0);

  const { page, errors } = await openPage(t);
  await page.goto(pathToFileURL(path).href);
  assert.equal(await page.textContent("h1"), name);
  assert.match(await page.textContent("tr.chosen"), /explain.test.js:\d+ mm.*matmul.*FLOP\/s/s);
  await page.click("#graph g:not(.chosen)");
  assert.match(await page.textContent("aside"), /kernel.*B\/s.*tanh.*tanh/s);
  await page.click("text=Passes >> nth=0");
  assert.match(await page.innerText("#passes"), /the first call.*as captured.*simplified/s);
  assert.deepEqual([errors, await page.locator("img").count()], [[], 0]);
});

test("FULMEN_JIT=check finds a write that only the plain function makes", () => {
  const { result } = elsewhere(
    (torch) => {
      let isOn = false;
      const [bump, x] = [torch.jit((y) => void (isOn && y.add_(1))), torch.zeros([2])];
      bump(x);
      bump(x);
      isOn = true;
      try {
        return bump(x);
      } catch (error) {
        return error.message;
      }
    },
    { FULMEN_JIT: "check" },
  );
  assert.match(result, /a tensor that it writes to is 0 compiled, and 1 plain/);
});

test("explain says why a function runs in pieces", () => {
  const f = torch.jit((x) => (x.sum().item() > 0 ? x : x.neg()), { fallback: "lazy" });
  f(torch.ones([2]));
  assert.match(torch.explain(f), /runs in pieces.*read.* at explain\.test\.js/s);
});

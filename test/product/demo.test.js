// The page in examples/web, driven as a visitor would.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { filesIn, mockHub } from "../support/hub.js";
import { root } from "../support/process.js";

const MODEL = filesIn(join(root, "examples/mixtral-small"));

test("the demo", IN_A_BROWSER, async (t) => {
  const hub = await mockHub(t);
  const server = spawn(process.execPath, ["examples/web/serve.js", "--port", "0"], {
    cwd: root,
    env: { ...process.env, HF_ENDPOINT: hub.url },
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => server.kill());
  const address = String((await once(server.stdout, "data"))[0]).trim();
  const { page, errors } = await openPage(t);
  const shown = (id) => page.locator(`#${id}`).textContent();

  async function start({ model = "", backend = "wasm", tokens = 3 }) {
    await page.goto(address);
    await page.evaluate(() => {
      const status = document.getElementById("status");
      globalThis.statuses = [];
      new MutationObserver(() => statuses.push(status.textContent)).observe(status, { childList: true });
    });
    for (const [name, value] of Object.entries({ model, tokens, temperature: 0, prompt: "To be, or not" }))
      await page.fill(`[name=${name}]`, `${value}`);
    await page.selectOption("[name=backend]", backend);
    await page.click("#start");
  }

  /** What the page then shows, and the files whose download it has shown. */
  async function generate(fields) {
    await start(fields);
    await page.waitForSelector("#start:enabled");
    const statuses = await page.evaluate("statuses");
    const downloads = new Set(statuses.flatMap((status) => /^Downloading (.+),/.exec(status)?.[1] ?? []));
    return { text: await shown("text"), status: await shown("status"), downloads: [...downloads].sort() };
  }
  const answer = (downloads) => ({ text: "To be, or nothing but", status: "3 tokens", downloads });

  await t.test("loads its own model with progress, and then from the cache, on each backend", async () => {
    assert.deepEqual(await generate({}), answer(Object.keys(MODEL).sort()));
    assert.match(await shown("backend"), /^WebAssembly/);
    assert.ok((await shown("rate")) > 0);
    assert.deepEqual([await generate({ backend: "js" }), await shown("backend")], [answer([]), "JavaScript"]);
  });

  await t.test("streams, and stops when told", async () => {
    await start({ tokens: 1000 });
    await page.evaluate(async () => {
      while (!document.getElementById("continuation").textContent) await new Promise((go) => setTimeout(go));
      document.getElementById("stop").click();
    });
    await page.waitForSelector("#start:enabled");
    assert.match(await shown("status"), /^Stopped after \d{1,3} tokens$/);
  });

  await t.test("downloads a commit of the hub once, and keeps it for when the hub is away", async () => {
    const model = "someone/small";
    hub.publish(model, MODEL);
    hub.intercept = (_, response, weights) => {
      if (weights) response.writeHead(200, { "content-length": weights.length }).write("{", () => response.destroy());
      return weights;
    };
    assert.match((await generate({ model })).status, /model.safetensors could not be (downloaded|fetched)/);
    hub.intercept = undefined;
    const rest = ["model.safetensors", "tokenizer.json", "tokenizer_config.json"];
    assert.deepEqual(await generate({ model }), answer(rest));

    const commit = hub.publish(model, { ...MODEL, "generation_config.json": '{ "suppress_tokens": [1] }' });
    assert.deepEqual(await generate({ model }), answer(Object.keys(MODEL).sort()));
    const cached = await page.evaluate(async () =>
      (await (await caches.open("fulmen-models")).keys()).map(({ url }) => url),
    );
    assert.deepEqual(
      cached.filter((url) => url.startsWith(hub.url) && url.endsWith(".safetensors")),
      [`${hub.url}/${model}/resolve/${commit}/model.safetensors`],
    );

    assert.match((await generate({ model: "nobody/nothing" })).status, /the hub has no public model of that name/);
    hub.intercept = (_, response) => response.destroy();
    assert.deepEqual(await generate({ model }), answer([]));
  });
  assert.deepEqual(errors, []);
});

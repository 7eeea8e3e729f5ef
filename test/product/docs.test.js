// Runs every JavaScript example of the manual, each in a process of its own.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith(".md"),
);

for (const page of pages) {
  const text = readFileSync(join(root, page), "utf8");
  for (const { 1: code, index } of text.matchAll(/^```js\r?\n(.*?)^```/gms)) {
    test(`the example at ${page}:${text.slice(0, index).split("\n").length}`, () => {
      const env = { FULMEN_CPU: "js", ...process.env };
      const { status, stderr } = spawnSync(process.execPath, ["--input-type=module"], {
        cwd: root,
        env,
        input: code,
        encoding: "utf8",
      });
      assert.equal(status, 0, stderr);
    });
  }
}

test("the reference is that of the source, where every public name has a doc comment", async () => {
  const { REFERENCE, UNDOCUMENTED } = await import("../../scripts/reference.js");
  assert.deepEqual(UNDOCUMENTED, []);
  const page = readFileSync(join(root, "docs/reference.md"), "utf8").replaceAll("\r\n", "\n");
  assert.ok(page === REFERENCE, "run npm run docs");
});

test("no declaration has an any", () => {
  for (const name of readdirSync(join(root, "dist"), { recursive: true }).filter((file) => file.endsWith(".d.ts"))) {
    const code = readFileSync(join(root, "dist", name), "utf8").replace(/\/\*.*?\*\//gs, "");
    assert.doesNotMatch(code, /[:<|,>] ?any\b(?!,| ?\}| as)/, name);
  }
});

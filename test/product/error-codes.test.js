import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "fulmen";
import { folderWith } from "../support/folders.js";
import { root } from "../support/process.js";

const read = (path) => readFileSync(join(root, path), "utf8");

test("an error has the code of its kind, and keeps its class", async (t) => {
  const folder = folderWith(t, { "damaged.npy": "no array" });
  const rows = torch.tensor([2], { dtype: "int64" });
  for (const [code, kind, call] of [
    ["FULMEN_USAGE", Error, () => torch.ones([2]).add(torch.ones([3]))],
    ["FULMEN_USAGE", TypeError, () => torch.ones([2]).add("1")],
    ["FULMEN_USAGE", RangeError, () => torch.setNumThreads(0)],
    ["FULMEN_USAGE", Error, () => torch.jit((x) => x.item())(torch.ones([]))],
    ["FULMEN_CHECK", Error, () => torch.ones([2]).index(rows).data()],
    ["FULMEN_OUT_OF_MEMORY", RangeError, () => torch.ones([2 ** 20, 2 ** 20]).data()],
    ["FULMEN_UNAVAILABLE", Error, () => torch.ones([2], { device: "cuda:99" })],
    ["FULMEN_FILE", Error, () => torch.loadNpy(join(folder, "damaged.npy"))],
    ["FULMEN_FILE", Error, () => torch.loadNpy(join(folder, "missing.npy"))],
    ["FULMEN_ASSERTION", Error, () => torch.testing.assertClose(torch.ones([2]), torch.zeros([2]))],
  ]) {
    const error = await (async () => call())().catch((thrown) => thrown);
    assert.deepEqual([error.code, error instanceof kind], [code, true], `${call}: ${error}`);
  }
});

test("the library makes no error without a code", () => {
  const files = readdirSync(join(root, "src"), { recursive: true }).filter((path) => path.endsWith(".ts"));
  const bare = files.filter((path) => /new (Type|Range)?Error\((?!\))/.test(read(`src/${path}`)));
  assert.deepEqual(bare, []);
});

test("the manual lists each code", () => {
  const codesIn = (text) => [...new Set(text.match(/(?<=\| ["`])FULMEN_[A-Z_]+/g))];
  const codes = codesIn(read("src/base/errors.ts"));
  assert.ok(codes.length > 0);
  assert.deepEqual(codesIn(read("docs/deploying.md")), codes);
});

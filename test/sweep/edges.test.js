// Replays what the sweep has found, which needs no Python.

import assert from "node:assert/strict";
import { test } from "node:test";
import { backendShare } from "../support/backend.js";
import { isMended, KEPT, parse, read, replay, stringify } from "./kept.js";

const cases = read(KEPT).trim().split("\n").map(parse);

for (const source of backendShare([...new Set(cases.map((each) => each.source))])) {
  test(`at the edges: ${source}`, () => {
    for (const each of cases.filter((other) => other.source === source))
      assert.ok(isMended(each), `got ${replay(each)} for ${stringify(each)}`);
  });
}

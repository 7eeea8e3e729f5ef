import assert from "node:assert/strict";
import { test } from "node:test";
import { Watch } from "../../dist/frontend/tracing/watches.js";
import { UPDATE } from "../../dist/primitives/index.js";
import { device } from "../support/backend.js";
import { search } from "./search.js";

const isQuick = device === "cpu" && process.env.FULMEN_CPU === "js";

test("random programs do what the model and the interpreter say", async () => {
  const count = isQuick ? 300 : 25;
  const { outcomes, failure } = await search({ seed: 1, count, modes: isQuick ? undefined : ["dynamic", "jitOfVmap"] });
  assert.equal(failure, undefined, failure);
  assert.ok(outcomes.agreed > 0.6 * count, JSON.stringify(outcomes));
});

test("the fuzzer finds a planted fault, and shrinks its program", {
  skip: !isQuick && "JavaScript is enough",
}, async (t) => {
  // The second of two writes into one storage is lost.
  const { simplify } = UPDATE;
  t.mock.method(UPDATE, "simplify", ([base, values], map) =>
    base.primitive === UPDATE ? base : simplify([base, values], map),
  );
  const { failure = "" } = await search({ seed: 1, count: 500, modes: ["jit"] });
  const [, statements] = /differs.*function f.*?\n(.*?)\n {2}return/s.exec(failure) ?? assert.fail(failure);
  assert.ok(statements.split("\n").length <= 4, failure);
});

test("sequences of calls with state give under jit what they give without", async () => {
  const count = isQuick ? 80 : 6;
  const { outcomes, failure } = await search({ kind: "sequences", seed: 1, count });
  assert.equal(failure, undefined, failure);
  assert.ok(outcomes.agreed > 0.6 * count, JSON.stringify(outcomes));
});

test("it finds a write to a field that is lost", { skip: !isQuick && "JavaScript is enough" }, async (t) => {
  t.mock.method(Watch.prototype, "absorbAll", () => {});
  const { failure = "" } = await search({ kind: "sequences", seed: 1, count: 80 });
  assert.match(failure, /the runs differ/);
});

test("networks give what their decompositions give", async () => {
  const { outcomes, failure } = await search({ kind: "networks", seed: 1, count: 12, calls: 2 });
  assert.equal(failure, undefined, failure);
  assert.ok(outcomes.agreed > 6, JSON.stringify(outcomes));
});

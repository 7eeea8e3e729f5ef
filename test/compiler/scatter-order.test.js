import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { device } from "../support/backend.js";

const [PLACES, WIDTH] = [300, 33];

// A small cache makes small tables large.
backendOf(device).scatterCacheBytes = 4096;

/** Whole numbers, whose sums don't depend on their order. */
const whole = (...shape) => torch.randint(-9, 9, shape).float();
const sorts = (jitted) => String(torch.lastTraces(jitted).at(-1)).match(/argsort/g)?.length ?? 0;

const passMessages = (x, from, to) => torch.zerosLike(x).indexAdd(0, to, x.index(from));

function graphOf(places, edges, width = WIDTH) {
  return [whole(places, width), torch.randint(0, places, [edges]), torch.randint(0, places, [edges])];
}

test("scatters that share their indices are sorted once, and give the same sums at any size", () => {
  torch.manualSeed(1);
  const twice = (x, from, to) => passMessages(passMessages(x, from, to), from, to);
  const jitted = torch.jit(twice, { dynamic: true });
  for (const [places, edges] of [
    [PLACES, 1501],
    [70 * PLACES, 977],
    [2, 0],
  ]) {
    const graph = graphOf(places, edges);
    assert.deepEqual(jitted(...graph).data(), twice(...graph).data());
    assert.equal(sorts(jitted), 1);
  }
});

test("the gradient of a lookup with a matrix of indices is sorted", () => {
  torch.manualSeed(2);
  const [table, ids, weights] = [whole(PLACES, WIDTH), torch.randint(-PLACES, PLACES, [7, 301]), whole(7, 301, WIDTH)];
  const gradient = torch.jit(torch.grad((x) => x.index(ids).mul(weights).sum()));
  const [actual, expected] = [gradient(table).tolist(), torch.zerosLike(table).tolist()];
  const rows = weights.flatten(0, 1).tolist();
  for (const [i, id] of ids.flatten().tolist().entries())
    for (let column = 0; column < WIDTH; column++) expected.at(id)[column] += rows[i][column];
  assert.deepEqual(actual, expected);
  assert.equal(sorts(gradient), 1);
});

test("an index out of range is still an error", () => {
  const [x, from, to] = graphOf(PLACES, 1501);
  to.at(700).set_(PLACES);
  assert.throws(() => torch.jit(passMessages)(x, from, to).data(), /out of/);
});

test("few rows, short rows and small tables are not sorted", () => {
  for (const graph of [graphOf(PLACES, PLACES), graphOf(10 * PLACES, 100 * PLACES, 4), graphOf(20, 1501)]) {
    const jitted = torch.jit(passMessages);
    jitted(...graph);
    assert.equal(sorts(jitted), 0);
  }
});

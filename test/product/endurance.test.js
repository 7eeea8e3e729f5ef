// Long runs stay flat, limits are refused, and an idle process costs nothing.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { elsewhere } from "../support/process.js";

/** The megabytes that the process holds after each quarter of 100,000 calls, all with new sizes and numbers. */
function footprints(torch) {
  torch.setDefaultDevice(process.env.TEST_DEVICE ?? "cpu");
  const base = torch.ones([101_000]);
  const scaled = torch.jit((x, by) => x.narrow(0, 0, 4).mul(by).add(x.symSize(0)));
  const pinned = torch.jit((x, label) => x.narrow(0, 0, 4).add(x.shape[0] + label.length));
  const held = [];
  for (let i = 1; i <= 100_000; i++) {
    const x = base.narrow(0, 0, 4 + i);
    scaled(x, torch.symInt(i)).mul(i / 7);
    if (i % 50 === 0) pinned(x, `call ${i % 100 === 0 ? i : ""}`);
    if (i % 50 === 0) torch.lazy(() => x.narrow(0, 0, 4).add(i).sum().item());
    if (i % 25_000 !== 0) continue;
    globalThis.gc();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    held.push((heapUsed + arrayBuffers + torch.metrics().liveBytes) / 2 ** 20);
  }
  return held;
}

test("100,000 calls with ever new sizes and numbers stay flat", () => {
  const { result } = elsewhere(footprints, {}, ["--expose-gc"]);
  assert.ok(result[3] - result[1] < 4, `the process held ${result.map(Math.round).join(", ")} MB`);
});

test("a synchronous loop holds few of its results", () => {
  const { result } = elsewhere((torch) => {
    let x = torch.zeros([2 ** 22], { device: process.env.TEST_DEVICE ?? "cpu" });
    for (let i = 0; i < 200; i++) x = x.add(1);
    return [x.index(0).item(), torch.metrics().peakBytes];
  });
  assert.equal(result[0], 200);
  assert.ok(result[1] < (process.env.TEST_DEVICE ? 1e9 : 7e8), `the peak is ${result[1]}`);
});

test("what is past a limit is refused with that limit", () => {
  assert.equal(torch.ones(Array(64).fill(1)).add(1).sum().item(), 2);
  assert.throws(() => torch.ones(Array(100_000).fill(1)), /64 dimensions/);
  assert.throws(() => torch.ones([1]).view(Array(65).fill(1)), /64 dimensions/);
  assert.throws(() => torch.ones([2 ** 41]).data(), /out of memory/);
  const endless = [];
  endless.push(endless);
  assert.throws(() => torch.jit((x) => x)(endless), /nest 200 deep/);
  assert.throws(() => torch.tensor(endless), /nest|dimensions/);
});

const usesThreads = device === "cpu" && process.env.FULMEN_CPU !== "js";

test("idle threads sleep", { skip: !usesThreads && "this backend has no threads" }, () => {
  const { result } = elsewhere(async (torch) => {
    torch.setNumThreads(4);
    torch.ones([2 ** 22]).exp();
    const pause = () => new Promise((resolve) => setTimeout(resolve, 500));
    await pause();
    const before = process.cpuUsage();
    await pause();
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000;
  });
  assert.ok(result < 100, `an idle half second took ${result} ms of work`);
});

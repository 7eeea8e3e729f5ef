// The WebGPU device's memory, queue and errors. What kernels compute is tested with `test/run.js --on webgpu`.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { defaultStream, Stream } from "../../dist/device/stream.js";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { elsewhere } from "../support/process.js";
import { deviceInWorker, deviceOnThisThread, needsAdapter } from "./webgpu/harness.js";

process.env.FULMEN_CPU = "js";

const valuesOf = async (tensor) => Array.from(await tensor.dataAsync(), Number);
const on =
  (device) =>
  (values, dtype = "float32") =>
    torch.tensor(values, { dtype, device });
const there = on("webgpu");

const BROKEN = { name: "broken", source: "fn main() { let x = nothing; }", argumentBytes: 16, bindings: [] };

describe("in Node", needsAdapter, () => {
  test("it names its adapter, and has that one's limits", () => {
    assert.match(torch.describeBackend("webgpu"), /^WebGPU \(.+\)$/);
    assert.ok(backendOf("webgpu").gpu.adapter.limits.maxStorageBuffersPerShaderStage > 8);
  });

  test("any bytes come back as they were written, by either kind of read", async () => {
    for (const length of [1, 3, 4, 5, 2 ** 14, 2 ** 14 + 1, 2 ** 24 + 7]) {
      const bytes = new Uint8Array(length).map((_, i) => i % 251);
      const x = torch.tensor(bytes, { device: "webgpu" });
      for (const start of [0, 1, 2, 3, 6].filter((start) => start < length && (length < 2 ** 24 || start === 3))) {
        const [part, expected] = [x.narrow(0, start, length - start), bytes.subarray(start)];
        assert.deepEqual(part.data(), expected);
        assert.deepEqual(await part.dataAsync(), expected);
      }
    }
  });

  test("uploads and launches keep their order over many batches", () => {
    const [total, parts] = [there([0]), []];
    for (let i = 1; i <= 100; i++) {
      const x = torch.tensor(new Float32Array(i % 7 === 0 ? 5000 : 4000).fill(i), { device: "webgpu" });
      parts.push(total.add_(x.narrow(0, 3999, 1)).clone());
      x.dispose();
    }
    assert.deepEqual(
      parts.map((part) => part.item()),
      parts.map((_, i) => ((i + 1) * (i + 2)) / 2),
    );
  });

  test("a kernel may read and write more buffers than a shader can bind", () => {
    const fn = (...xs) => {
      const total = xs.reduce((sum, x) => sum.add(x));
      return xs.map((x, i) => x.mul(i).add(total));
    };
    const inputs = Array.from({ length: 18 }, (_, i) => [i, 1, -i]);
    assert.deepEqual(
      torch
        .jit(fn)(...inputs.map((values) => there(values)))
        .map((x) => x.tolist()),
      fn(...inputs.map((values) => torch.tensor(values))).map((x) => x.tolist()),
    );
  });

  test("a product is rounded before a maximum is taken from it", () => {
    const softmax = torch.jit((x, scale) => x.mul(scale).softmax(-1));
    assert.deepEqual(softmax(there([0.3, 1.7, -2.1]), there(3.3e14)).tolist(), [0, 1, 0]);
  });

  test("a count that sizes no result costs no wait", () => {
    const [mean, x] = [torch.jit((x) => x.index(x.gt(0)).cumsum(0).sum()), there([1, -2, 3, 5])];
    mean(x);
    torch.resetMetrics();
    const result = mean(x);
    assert.equal(torch.metrics().hostSyncs, 0);
    assert.equal(result.item(), 14);
  });

  test("a failed check comes once, at the next read, and stops the launches and copies that write", () => {
    const step = torch.jit((total, copy, table, at) => {
      total.add_(table.index(at));
      copy.copy_(table);
    });
    const [total, copy] = [there([0]), there([0, 0])];
    step(total, copy, there([1, 2]), there([1], "int64"));
    step(total, copy, there([3, 4]), there([2], "int64"));
    step(total, copy, there([5, 6]), there([0], "int64"));
    assert.throws(() => total.tolist(), /index 2 is out of range/);
    assert.deepEqual([total.tolist(), copy.tolist()], [[2], [1, 2]]);
    step(total, copy, there([7, 8]), there([0], "int64"));
    assert.deepEqual([total.tolist(), copy.tolist()], [[9], [7, 8]]);
  });

  test("float64 tensors are refused, and what passes through such values is not", () => {
    const refusal = { code: "FULMEN_USAGE", message: /webgpu has no float64 tensors/ };
    assert.throws(() => there([1], "float64"), refusal);
    assert.throws(() => there([1]).double(), refusal);
    assert.throws(() => torch.ones([2], { dtype: "float64" }).to("webgpu"), refusal);
    assert.throws(() => torch.jit((x) => x.double())(there([1])), refusal);
    assert.throws(() => new torch.nn.Linear(2, 2, { device: "webgpu", dtype: "float64" }), refusal);
    const weight = there([0, 0]).requiresGrad_();
    weight.grad = there([3e30, 4e30]);
    torch.testing.assertClose(torch.nn.utils.clipGradNorm_([weight], 5), there(5e30));
    torch.testing.assertClose(weight.grad, there([3, 4]));
  });

  test("values can be read as float64, which keeps what float32 would round", async () => {
    assert.deepEqual(there([0.5, -2]).data("float64"), Float64Array.of(0.5, -2));
    assert.deepEqual(await there([2 ** 40 + 1], "int64").dataAsync("float64"), Float64Array.of(2 ** 40 + 1));
  });

  test("a shader that does not compile is an error with the compiler's words, which the device survives", async () => {
    const { gpu } = backendOf("webgpu");
    const launch = () => gpu.launch(defaultStream, gpu.pipeline(BROKEN, defaultStream), [], Uint32Array.of(0), 1);
    assert.throws(launch, /shader did not compile.*nothing/s);
    const stream = new Stream({ mayBlock: false });
    gpu.pipeline(BROKEN, stream);
    await assert.rejects(stream.catchUp(), /shader did not compile.*nothing/s);
    assert.equal(there([2]).neg().item(), -2);
  });

  test("a lack of memory is an error at once, which the device survives", (t) => {
    const device = deviceInWorker(t, { mostBytes: 2 ** 20 });
    const kept = on(device)([1, 2]);
    assert.throws(() => torch.ones([2 ** 20], { device }), { code: "FULMEN_OUT_OF_MEMORY", message: /4194304 bytes/ });
    assert.throws(() => torch.ones([2 ** 31], { device }), /a buffer of this adapter holds \d+ at most/);
    assert.deepEqual(kept.neg().tolist(), [-1, -2]);
  });

  test("a lost device gives no values", async (t) => {
    const device = deviceInWorker(t, { fatalBytes: 4096 });
    const kept = on(device)([1, 2]);
    torch.tensor(new Uint8Array(4096), { device });
    assert.throws(() => kept.tolist(), { code: "FULMEN_UNAVAILABLE", message: /device was lost/ });
    await assert.rejects(kept.dataAsync(), /device was lost/);
  });

  test("a synchronous loop frees its results, and the process ends by itself, but not before its last read", () => {
    const { result } = elsewhere(async (torch) => {
      const elements = new Float32Array(2 ** 21);
      for (let i = 0; i < 80; i++) torch.tensor(elements, { device: "webgpu" });
      const [sum] = await torch.ones([3], { device: "webgpu" }).sum().dataAsync();
      torch.ones([3], { device: "webgpu" }).exp();
      return [sum, torch.metrics().peakBytes < 2 ** 29];
    });
    assert.deepEqual(result, [3, true]);
  });

  test("a process may exit while work is under way", () => {
    const { result } = elsewhere((torch) => {
      const x = torch.ones([2 ** 18], { device: "webgpu" });
      for (let i = 0; i < 50; i++) x.add_(1).dataAsync();
      torch.jit((x) => x.sin()).async(x);
      console.log(true);
      process.exit(0);
    });
    assert.equal(result, true);
  });
});

describe("on a thread that may not block", needsAdapter, () => {
  test("only what needs a value at once is refused", async () => {
    const x = on((await deviceOnThisThread()).device)([1, -2, 3]);
    assert.throws(() => x.tolist(), /dataAsync/);
    assert.throws(() => x.index(x.gt(0)), /dataAsync/);
    assert.deepEqual(await valuesOf(x.abs().cumsum(0)), [1, 3, 6]);
    assert.deepEqual(await valuesOf(await torch.jit((x) => x.index(x.gt(0))).async(x)), [1, 3]);
  });

  test("a call that is repeated makes no bind group, and is one submit and one wait", async () => {
    const { device, calls } = await deviceOnThisThread();
    const fn = torch.jit((x) => [0, 1, 0, 1, 0, 1].reduce((y, dim) => y.cumsum(dim), x));
    const x = torch.ones([3, 3], { device });
    for (let i = 0; i < 2; i++) (await fn.async(x)).dispose();
    const before = { ...calls };
    await fn.async(x);
    assert.equal(calls.createBindGroup, before.createBindGroup);
    assert.ok(calls.createCommandEncoder - before.createCommandEncoder <= 2);
  });

  test("of reads that overlap, one reports a failed check", async () => {
    const tensor = on((await deviceOnThisThread()).device);
    const [table, pick] = [tensor([1, 2]), (at) => table.index(tensor([at], "int64"))];
    const outcomes = await Promise.allSettled([pick(1), pick(5), pick(0)].map((x) => x.dataAsync()));
    assert.deepEqual(
      outcomes.flatMap(({ reason }) => /index 5/.exec(reason?.message) ?? []),
      ["index 5"],
    );
    assert.deepEqual(await valuesOf(pick(1)), [2]);
  });

  const MISHAPS = {
    "a lack of memory": [/out of memory.*the heap is full/, (device) => torch.ones([2 ** 20], { device })],
    "a lost device": [/device was lost/, (device) => torch.tensor(new Uint8Array(8192 + 1024), { device })],
    "a broken shader": [
      /shader did not compile.*nothing/s,
      (device, { gpu } = backendOf(device)) =>
        gpu.launch(defaultStream, gpu.pipeline(BROKEN, defaultStream), [], Uint32Array.of(0), 1),
    ],
  };

  for (const [name, [message, cause]] of Object.entries(MISHAPS)) {
    test(`after ${name}, every read names it`, async () => {
      const { device } = await deviceOnThisThread({ mostBytes: 2 ** 20, fatalBytes: 8192 + 1024 });
      const x = on(device)([1, 2]);
      const beside = x.neg();
      cause(device);
      await assert.rejects(beside.dataAsync(), message);
      await assert.rejects(torch.jit((x) => x.neg()).async(x), message);
      await assert.rejects(x.dataAsync(), message);
    });
  }
});

test("without an adapter the error says how to get one", { skip: process.platform !== "linux" }, () => {
  const { result } = elsewhere(
    async (torch) => [await torch.webgpu.isAvailable(), await torch.webgpu.start().catch(({ message }) => message)],
    { VK_ICD_FILENAMES: "none.json", VK_DRIVER_FILES: "none.json" },
  );
  assert.equal(result[0], false);
  assert.match(result[1], /no adapter was found.*libvulkan1/);
});

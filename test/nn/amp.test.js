import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, counted, f32, ramp } from "../support/tensors.js";

const { nn } = torch;
const inBfloat16 = (fn) => torch.autocast(device, { dtype: "bfloat16" }, fn);
const dtypesOf = (tensors) => tensors.map(({ dtype }) => dtype);

test("autocast narrows products, widens losses, and leaves the rest", () => {
  const [x, w] = [ramp(2, 3), ramp(3, 3)];
  function results() {
    const y = x.matmul(w);
    const exact = torch.autocast(device, { enabled: false }, () => x.matmul(w));
    return [y, y.relu(), y.add(x), nn.functional.mseLoss(y, y.neg()), exact, y.softmax(1), x.long().matmul(w.long())];
  }
  const softmax = device === "cpu" ? "bfloat16" : "float32";
  for (const wrap of [(f) => f, torch.jit, (f) => () => torch.lazy(f)]) {
    const got = wrap(() => inBfloat16(results))();
    assert.deepEqual(dtypesOf(got), ["bfloat16", "bfloat16", "float32", "float32", "float32", softmax, "int64"]);
    assertTensors(got[0], x.bfloat16().matmul(w.bfloat16()));
  }
  const elsewhere = device === "cpu" ? "cuda" : "cpu";
  assert.equal(torch.autocast(elsewhere, () => x.matmul(w)).dtype, "float32");
  assert.throws(() => torch.autocast(device, { dtype: "float64" }, results), /dtype must be "float16" or "bfloat16"/);
  assert.throws(() => inBfloat16(async () => {}), /async/);
  assert.equal(torch.isAutocastEnabled(device), false);
});

test("a jitted function follows the autocast that it is called in", async () => {
  const [product, x] = [torch.jit((a) => a.matmul(a)), ramp(3, 3)];
  const calls = () => [
    product(x),
    inBfloat16(() => product(x)),
    torch.autocast(device, { dtype: "float16" }, () => product(x)),
  ];
  assert.deepEqual(dtypesOf(calls()), ["float32", "bfloat16", "float16"]);
  assert.equal(counted(calls).compiles, 0);
  assert.match(torch.explain(product), /autocast/);
});

test("a training step under autocast keeps float32 gradients, near the exact ones", () => {
  torch.manualSeed(0);
  const [model, x] = [new nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu"), torch.randn([5, 2, 8])];
  function gradientsUnder(scope) {
    model.zeroGrad();
    scope(() => nn.functional.mseLoss(model.forward(x), x.flip(0))).backward();
    return torch.cat(model.parameters().map(({ grad }) => grad.flatten()));
  }
  const [exact, mixed] = [gradientsUnder((f) => f()), gradientsUnder(inBfloat16)];
  assert.equal(mixed.dtype, "float32");
  const error = mixed.sub(exact).norm().div(exact.norm()).item();
  assert.ok(error > 1e-4 && error < 0.03, `${error}`);
});

for (const [mode, wrap] of Object.entries({ eagerly: (f) => f, "under jit": torch.jit })) {
  test(`a scaler skips steps that overflow, and moves its scale as PyTorch's does, ${mode}`, () => {
    const w = torch.tensor([1, -2]).requiresGrad_();
    const optimizer = new torch.optim.Adam([w], { lr: 0.1 });
    const scaler = new torch.amp.GradScaler(device, 8, { growthInterval: 2 });
    const step = wrap((factor) => {
      optimizer.zeroGrad();
      scaler.scale(w.square().sum().mul(factor)).backward();
      scaler.step(optimizer);
      scaler.update();
    });
    const scales = [1, 1, Infinity, 1, NaN, 1, 1, 1].map((factor) => {
      step(torch.tensor(factor));
      return scaler.getScale();
    });
    assert.deepEqual(scales, [8, 16, 8, 8, 4, 4, 8, 8]);
    assertTensors(w, f32([0.4142, -1.4051]), 1e-4);

    const resumed = new torch.amp.GradScaler(device);
    resumed.loadStateDict(scaler.stateDict());
    assert.deepEqual(resumed.stateDict(), {
      scale: 8,
      growthFactor: 2,
      backoffFactor: 0.5,
      growthInterval: 2,
      growthTracker: 1,
    });
  });
}

test("gradients are unscaled once between updates", () => {
  const w = torch.ones([2]).requiresGrad_();
  const [optimizer, scaler] = [new torch.optim.SGD([w], { lr: 1 }), new torch.amp.GradScaler(device)];
  assert.throws(() => scaler.update(), /must follow step/);
  scaler.scale(w.sum()).backward();
  scaler.unscale_(optimizer);
  assert.throws(() => scaler.unscale_(optimizer), /has been unscaled/);
  scaler.step(optimizer);
  assert.throws(() => scaler.step(optimizer), /has been stepped/);
  assert.deepEqual(w.tolist(), [0, 0]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultStream } from "../../dist/device/stream.js";
import { collectGarbage, unpinWeakTargets } from "../../dist/host/garbage-collector.js";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { drive } from "../../dist/runtime/drivers.js";
import { Executable } from "../../dist/runtime/executable.js";
import { SAMPLES } from "../operators/samples.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { assertTensors, counted, f32, make } from "../support/tensors.js";

const listing = (jitted) => String(torch.lastTraces(jitted).at(-1));

/** A loop is never folded. */
const ITERATING = /^linalg\.|Polynomial|^(cholesky.*|geqrf|logdet|luUnpack|matrixPower|nms|ormqr|pinverse)$|ctcLoss/;

test("every operator folds, but for those that iterate", () => {
  for (const { op, inputs, call, want, tolerance } of SAMPLES) {
    const jitted = torch.jit(() => call(...inputs.map(make)));
    const { result, kernelLaunches } = counted(jitted);
    assertTensors(result, want, tolerance);
    assert.ok(kernelLaunches === 0 || ITERATING.test(op), op);
  }
});

test("a constant can be read under jit, and a large fill is never expanded", () => {
  const f = torch.jit((x) => x.add(torch.full([2 ** 40], 2).index(7)).mul(torch.arange(4).sum().item()));
  assertTensors(f(torch.ones([1])), f32([18]));
});

test("what changes nothing goes, and what could change a NaN or a zero stays", () => {
  const idle = torch.jit((x) => x.mul(1).to("float64").to("float32").exp().sub(x.exp()));
  idle(torch.ones([2]));
  assert.deepEqual(listing(idle).match(/= \w+/g), ["= exp", "= sub"]);
  const [zero, product] = torch.jit((x) => [x.add(0), x.mul(0)])(torch.tensor([-0, Infinity]));
  assert.deepEqual(
    [zero.tolist(), product.tolist()],
    [
      [0, Infinity],
      [-0, NaN],
    ],
  );
});

test("a run keeps its constants, although nothing else holds its program", () => {
  const plan = planOf(() => torch.tensor([-2, 1, -1]));
  const [backend, owners] = [backendOf(device), []];
  const watching = new Proxy(backend, {
    get: (_, key) =>
      key === "releaseWith"
        ? (owner) => owners.push(new WeakRef(owner))
        : (backend[key]?.bind?.(backend) ?? backend[key]),
  });
  const start = () => new Executable(plan, () => watching).stepThrough([], [], defaultStream);
  const run = start();
  unpinWeakTargets();
  collectGarbage("all");
  assert.deepEqual(
    owners.map((owner) => owner.deref() !== undefined),
    [true],
  );
  assert.equal(drive(run, defaultStream).outputs.length, 1);
});

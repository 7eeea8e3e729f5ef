import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, counted, f32, ramp } from "../support/tensors.js";
import { programsIn, replay } from "./programs/replay.js";

const fixtures = fileURLToPath(new URL("programs/fixtures", import.meta.url));
const path = (name) => join(fixtures, `${name}.pt2`);
const load = async (name) => (await torch.export.load(path(name))).module();
const ints = (values) => torch.tensor(values, { dtype: "int64" });

describe("an exported program gives PyTorch's answers", () => {
  for (const name of programsIn(fixtures)) if (name !== "unsupported") test(name, () => replay(fixtures, name));
});

test("a module has the original's names, ties and frozen weights, and hides its constants", async () => {
  const program = await torch.export.load(readFileSync(path("weights")));
  const model = program.module();
  assert.deepEqual(program.extraFiles, { "labels.txt": "größe\n" });
  assert.equal(model.getParameter("head.weight"), model.getParameter("embedding.weight"));
  assert.deepEqual(
    model.parameters().map((each) => each.requiresGrad),
    [true, false, true],
  );
  assert.deepEqual(model.getParameter("turned").stride(), [1, 4]);
  assert.deepEqual(Object.keys(model.namedBuffers()), ["nothing"]);
  assert.match(String(model), /forward\(ids: int64\[s\d+\]\)/);
  assert.ok(!("history" in (await load("writes")).stateDict()));
});

test("constants are cast along with the module that holds the program", async () => {
  const model = await load("weights");
  new torch.nn.Sequential(model).double();
  assert.equal(model.offset.dtype, "float64");
  assert.equal(model.forward(ints([1, 2]))[0].dtype, "float64");
});

test("it works under grad, vmap and functionalCall, and inside another jit", async () => {
  const model = await load("branches");
  const x = ramp(5, 3).add(1);
  const { weight, bias } = model.linear;
  const direct = (each) => torch.nn.functional.linear(each, weight, bias).detach();
  assertTensors(
    torch
      .vmap((each) => model.forward(each))(torch.stack([x, x.neg()]))
      .detach(),
    torch.stack([direct(x), x.cos()]),
  );
  const loss = (parameters) => torch.functionalCall(model, parameters, [x]).sum();
  assertTensors(torch.grad(loss)({ "linear.bias": bias.detach() })["linear.bias"], f32([5, 5, 5]));
  const twice = torch.jit((each) => model.forward(each).mul(2), { dynamic: true });
  assertTensors(twice(x).detach(), direct(x).mul(2));
  const { result, compiles } = counted(() => twice(x.narrow(0, 0, 2).clone()));
  assertTensors(result.detach(), x.narrow(0, 0, 2).mul(4));
  assert.equal(compiles, 0);
});

test("keywords go by either spelling, and inputs may have other strides", async () => {
  const model = await load("nested");
  const extra = { pair: [ramp(3, 2), ramp(2)], rest: [null, torch.tensor(2)] };
  const call = (x, keywords) => model.forward(x, extra, "relu", { ...keywords, offset: 1.5 });
  const [{ total }, { range, rows }] = call(ramp(2, 3).t(), { scaleBy: ramp(2) });
  assertTensors(total, call(ramp(2, 3).t().contiguous(), { scale_by: ramp(2) })[0].total);
  assert.equal(range.high, range[1]);
  assert.equal(rows, 3);
});

test("arguments that it was not exported for are refused, with the cause", async () => {
  const [nested, derived, guarded, values] = await Promise.all(["nested", "derived", "guarded", "values"].map(load));
  const extra = { pair: [ramp(3, 2), ramp(2)], rest: [null, torch.tensor(2)] };
  const keywords = { scale_by: ramp(2), offset: 1.5 };
  for (const [model, args, cause] of [
    [nested, [ramp(3, 2)], /takes \(x, extra, mode, \{ scale_by, offset \}\), but got 1/],
    [nested, [ramp(3, 2), extra, "gelu", keywords], /mode must be "relu", as it was exported/],
    [nested, [ramp(3, 2), extra, "relu", { ...keywords, other: 1 }], /object of \{ scale_by, offset \}/],
    [nested, [ramp(3, 2), { ...extra, pair: [] }, "relu", keywords], /extra\.pair must be an array of 2/],
    [nested, [ramp(3, 2).long(), extra, "relu", keywords], /x must be a float32 tensor of 2 dimensions/],
    [nested, [ramp(3, 4), extra, "relu", keywords], /x\.shape\[1\] must be 2, but is 4/],
    [nested, [ramp(4, 2), extra, "relu", keywords], /extra\.pair\[0\]\.shape\[0\] must be 4 to go with x\.shape\[0\]/],
    [derived, [ramp(9), ramp(5), 3], /x\.shape\[0\] must be 0 more than a multiple of 2, but is 9/],
    [derived, [ramp(8), ramp(4), 3], /y\.shape\[0\] must be 5 to go with x/],
    [derived, [ramp(34), ramp(18), 3], /x\.shape\[0\] is 34, which is outside the exported range/],
    [derived, [ramp(4), ramp(3), 3], /x\.shape\[0\] is 4, which is outside the exported range/],
    [derived, [ramp(8), ramp(5), 1.5], /count must be a whole number/],
    [guarded, [ramp(2, 7), ramp(4)], /exported for arguments with .*% 3\) == 0, but those sizes are \[7\]/],
    [values, [ramp(4), ints(5), torch.tensor(1)], /Runtime assertion failed|size/],
    [values, [ramp(4).add(200), ints(2), torch.tensor(1)], /x must be below 100 \(at features\.py:\d+\)/],
  ]) {
    // A size that passed before must not let the wrong one through.
    if (model === derived) model.forward(ramp(8), ramp(5), 3);
    assert.throws(() => [model.forward(...args), torch.synchronize()], cause);
  }
});

test("a program that was exported in training mode refuses to evaluate", async () => {
  const model = await load("writes");
  assert.equal(model.training, true);
  assert.throws(() => model.eval().forward(ramp(4, 3), ramp(2, 2)), /exported in training mode/);
  assert.equal((await load("weights")).training, false);
});

test("the CPU can be named on any default device", async () => {
  const model = (await torch.export.load(path("weights"), { device: "cpu" })).module();
  assert.equal(model.forward(ints([1, 2]).cpu())[0].device, "cpu");
  assert.equal(model.to(device).forward(ints([1, 2]))[0].device, torch.ones(1).device);
});

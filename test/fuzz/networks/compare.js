// Runs a network on the backend under test, and one operator at a time on JavaScript, which decomposes every composite.

import assert from "node:assert/strict";
import { cpu } from "../../../dist/backends/cpu/device-node.js";
import { devices } from "../../../dist/backends/devices.js";
import * as torch from "../../../dist/index.js";
import { device } from "../../support/backend.js";
import { Random } from "../random.js";

devices.register("reference", { isNumbered: false, count: () => 1, open: () => cpu.javascript });

/** Of the root mean square of a tensor's errors, as a share of that of its elements. */
const TOLERANCES = { float64: 1e-10, float32: 2e-4, float16: 1e-2, bfloat16: 8e-2 };
/** Routines may keep what they derive from weights after a few calls. */
const REPEATS = 4;

/** Numbers that every float type holds exactly, with few ties. */
function made(shape, seed, scale, { dtype, isSmooth }) {
  const random = new Random(seed);
  const steps = isSmooth ? 128 : 2 ** 22;
  const length = shape.reduce((a, b) => a * b, 1);
  const values = Float32Array.from({ length }, () => (scale * random.between(-steps, steps)) / steps);
  return torch.tensor(values).view(shape).to(dtype);
}

/** What a network gives for each of its calls, and again after its weights have been changed in place. */
function outcomesOf({ seed, dtype, mode, dynamic, body, shapes }, isReference) {
  const isSmooth = dtype.endsWith("16");
  const kind = { isSmooth, dtype: isReference && isSmooth ? "float32" : dtype };
  const layers = new Function("torch", "F", "w", "x", `${body.join("\n")}\nreturn x;`);
  const run = (x, w) => layers(torch, torch.nn.functional, w, x);
  const weights = [];
  run(made(shapes[0], seed, 1, kind), (...shape) => {
    const inputs = shape.length === 3 && shapes[0].length === 3 ? shape[2] : shape.slice(1).reduce((a, b) => a * b, 1);
    weights.push(made(shape, seed + 1 + weights.length, 2 ** -Math.floor(Math.log2(inputs) / 2), kind));
    return weights.at(-1);
  });

  const forward = (x, ...rest) => run(x, () => rest.shift());
  const loss = (y) =>
    y
      .mul(
        torch
          .arange(y.symShape.reduce((a, b) => a.mul(b)))
          .remainder(7)
          .sub(2.5)
          .viewAs(y)
          .to(y.dtype),
      )
      .sum();
  const jit = (fn) => (isReference || mode === "eager" ? fn : torch.jit(fn, { dynamic }));
  const compiled = jit(forward);
  const backward = (...args) => {
    const leaves = args.map((arg) => arg.detach().requiresGrad_());
    const y = compiled(...leaves);
    loss(y).backward();
    return [y, ...leaves.map((leaf) => leaf.grad ?? torch.zerosLike(leaf))];
  };
  const mapped = (x, ...rest) =>
    torch.vmap((each) => forward(each, ...rest), { randomness: "same" })(torch.stack([x, x.cos()]));
  const call = {
    infer: (...args) => [compiled(...args)],
    grad: jit(torch.grad((...args) => loss(forward(...args)), { argnums: [...Array(weights.length + 1).keys()] })),
    backward,
    eager: backward,
    vmap: jit((...args) => [mapped(...args)]),
  }[mode];

  return [...shapes, shapes[0]].map((shape, i) => {
    const x = made(shape, seed - i, 1, kind);
    if (i === shapes.length) for (const weight of weights) weight.neg_();
    for (let again = isReference || mode !== "infer" ? 1 : REPEATS; ; again--) {
      torch.manualSeed(seed);
      const results = call(x, ...weights);
      if (again === 1) return results.map((result) => ({ shape: [...result.shape], values: result.data() }));
    }
  });
}

const rms = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0) / (values.length || 1));

/** Gives `"agreed"`, or `"rejected"` for a network whose sizes don't fit, or whose numbers aren't finite. */
export function compareNetwork(network) {
  let wanted;
  torch.setDefaultDevice("reference");
  try {
    wanted = outcomesOf(network, true);
  } catch (error) {
    if (/^\w+: /.test(error.message) && !/internal error/.test(error.message)) return "rejected";
    throw error;
  } finally {
    torch.setDefaultDevice(device);
  }
  if (wanted.flat().some(({ values }) => !(rms(values) < 1e3))) return "rejected";
  for (const [call, results] of outcomesOf(network, false).entries()) {
    // A gradient that cancels, as that of a bias before a norm does, is as inexact as its terms.
    const floor = 0.1 * Math.max(...wanted[call].map(({ values }) => rms(values)));
    for (const [i, { shape, values }] of results.entries()) {
      const want = wanted[call][i];
      assert.deepEqual(shape, want.shape);
      const errors = Float64Array.from(values, (value, at) => Math.abs(value - want.values[at]));
      const allowed = TOLERANCES[network.dtype] * Math.max(floor, rms(want.values));
      const worst = errors.reduce((a, b) => Math.max(a, b), 0);
      assert.ok(
        rms(errors) <= allowed && worst <= 20 * allowed,
        `result ${i} of call ${call} is off by up to ${worst}, and by ${rms(errors)} where ${allowed} is allowed`,
      );
    }
  }
  return "agreed";
}

// Networks in the layout that their routines prefer give what they give operator by operator, with no copies between.

import assert from "node:assert/strict";
import { test } from "node:test";
import { channelsLast } from "../../dist/composites/convolution.js";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { assertTensors, ramp } from "../support/tensors.js";

const F = torch.nn.functional;

// A backend without a convolution gets one that prefers channels last, and runs the decomposition. WebAssembly's
// takes any layout, and is made to prefer that one.
const backend = backendOf(device);
const routineFor = backend.routine.bind(backend);
let isDecomposing = false;
backend.routine = (name, signature) => {
  const own = routineFor(name, signature);
  const prefersNone = !own || backend.describe().startsWith("WebAssembly");
  if (!prefersNone || isDecomposing || !name.startsWith("convolution")) return own;
  const orderOf = ({ shape }) => (shape.length > 2 ? channelsLast(shape.length) : undefined);
  const [operands, results] = [signature.operands.map(orderOf), signature.results.map(orderOf)];
  const run = (call) => {
    isDecomposing = true;
    signature.fallback(backend).run(call);
    isDecomposing = false;
  };
  return { run: own?.run ?? run, layout: { operands, results, isRequired: false } };
};

const WIDTH = 20;
const scales = () => ramp(WIDTH).add(2);

/** What may stand between two convolutions. Each keeps the number of channels. */
const BETWEEN = {
  "an activation and a residual": (y) => y.relu().add(y.tanh()),
  "writes in place": (y) => y.mul(2).relu_().add_(y),
  "a batch norm in training": (y) => F.batchNorm(y, null, null, { weight: scales(), training: true }).relu(),
  "a batch norm in evaluation": (y) => F.batchNorm(y, ramp(WIDTH), scales(), { weight: scales(), bias: ramp(WIDTH) }),
  "a group norm": (y) => F.groupNorm(y, 4, { weight: scales() }),
  "an instance norm": (y) => F.instanceNorm(y),
  "a layer norm of the channels": (y) => F.layerNorm(y.permute(0, 2, 3, 1), [WIDTH]).permute(0, 3, 1, 2),
  "max pooling": (y) => F.maxPool2d(y, 3, 2, 1),
  "average pooling": (y) => F.avgPool2d(y, 3, 2, 1, { countIncludePad: false }),
  "adaptive pooling": (y) => F.adaptiveAvgPool2d(y, [4, 3]).add(F.adaptiveMaxPool2d(y, [4, 3])),
  "a gate from the means": (y) => y.mul(y.mean([2, 3], true).sigmoid()),
  "slices that are joined": (y) => torch.cat([y.narrow(1, 5, 15).sin(), y.narrow(1, 0, 5)], 1),
  "many parts that are joined": (y) => torch.cat(y.chunk(10, 1).reverse(), 1),
  "a shuffle of channels": (y) => y.unflatten(1, [2, -1]).transpose(1, 2).flatten(1, 2),
  "a reshape across the channels": (y) => y.flatten(1).cumsum(1).mul(0.1).view(y.shape),
  padding: (y) => F.pad(F.pad(y, [1, 2, 0, 1]), [1, 1, 2, 0], "reflect"),
  upsampling: (y) => F.interpolate(y, { scaleFactor: 2, mode: "bilinear" }),
};

const networkOf = (between) => (x, first, second, bias) =>
  F.convTranspose2d(between(F.conv2d(x, first, bias, { padding: 1 })), second, null, { stride: [2, 1] });

const operandsOf = (batch, ...sizes) => [
  ramp(batch, WIDTH, ...sizes),
  ramp(WIDTH, WIDTH, 3, 3).mul(0.2),
  ramp(WIDTH, WIDTH, 2, 1).mul(0.2),
  ramp(WIDTH),
];

const gradientsOf = (network) =>
  torch.grad(
    (...args) =>
      network(...args)
        .sin()
        .sum(),
    { argnums: [0, 1, 2, 3] },
  );

function eagerGradients(network, operands) {
  const leaves = operands.map((x) => x.clone().requiresGrad_());
  network(...leaves)
    .sin()
    .sum()
    .backward();
  return leaves.map(({ grad }) => grad);
}

const callsOf = ({ steps }) => steps.map(({ action }) => action).filter(({ name }) => name?.startsWith("convolution"));

for (const [name, between] of Object.entries(BETWEEN))
  test(`channels last, through ${name}`, () => {
    const network = networkOf(between);
    const [forward, backward] = [torch.jit(network), torch.jit(gradientsOf(network))];
    // The last has symbolic sizes.
    for (const operands of [operandsOf(1, 7, 5), operandsOf(3, 6, 9)]) {
      const [actual, expected] = [forward(...operands), network(...operands)];
      assertTensors(actual, expected, 1e-3);
      assert.deepEqual(actual.stride(), expected.stride());
      const gradients = eagerGradients(network, operands);
      assertTensors(backward(...operands), gradients, 5e-3);
      assertTensors(eagerGradients(forward, operands), gradients, 5e-3);
    }
    const calls = callsOf(planOf(gradientsOf(network), ...operandsOf(3, 6, 9)));
    assert.deepEqual(
      calls.map(({ attributes }) => "layout" in attributes),
      [true, true, true, true],
    );
  });

/** The shapes of the stored images of 14 by 11 pixels, or of half that, that end in pixels. */
function channelsFirstIn(steps) {
  const shapes = steps.flatMap(({ work }) => work.targets).map(({ shape }) => shape);
  const images = shapes.filter((shape) => shape.length >= 4 && shape[0] === 3);
  assert.ok(images.length >= 4);
  return images.filter((shape) => [11, 6, 14 * 11].includes(shape.at(-1)));
}

const STAYING = Object.keys(BETWEEN).filter((name) => !/across|shuffle|upsampling|padding/.test(name));

for (const name of STAYING)
  test(`no image is stored with its channels first, through ${name}`, () => {
    const network = networkOf(BETWEEN[name]);
    const loss = (...args) =>
      network(...args)
        .square()
        .mean();
    const { steps } = planOf(torch.grad(loss, { argnums: [1, 2] }), ...operandsOf(3, 14, 11));
    assert.deepEqual(channelsFirstIn(steps), []);
  });

test("what a forward pass saves for backward() keeps its layout", () => {
  const network = networkOf((y) => BETWEEN["a batch norm in training"](y));
  const [x, ...weights] = operandsOf(3, 14, 11);
  const { steps } = planOf((...args) => network(...args).sum(), x, ...weights.map((weight) => weight.requiresGrad_()));
  assert.deepEqual(channelsFirstIn(steps), []);
});

test("a network in evaluation follows each change to its weights and statistics", () => {
  const block = () => [new torch.nn.Conv2d(WIDTH, WIDTH, 3, { padding: 1 }), new torch.nn.BatchNorm2d(WIDTH)];
  const [convolution, norm] = block();
  const model = new torch.nn.Sequential(convolution, norm, new torch.nn.ReLU(), ...block()).eval().requiresGrad_(false);
  const [x, compiled] = [ramp(2, WIDTH, 6, 5), torch.jit((images) => model.forward(images))];
  for (const tensor of [convolution.weight, norm.running_mean, norm.running_var, norm.weight, convolution.weight]) {
    // Often enough for what is derived from a weight to be kept.
    for (let call = 0; call < 5; call++) compiled(x);
    tensor.add_(0.25);
    assertTensors(compiled(x), model.forward(x), 1e-3);
  }
});

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendShare } from "../support/backend.js";
import { assertTensors } from "../support/tensors.js";
import { assertNear, digest, wave } from "./digests.js";

const { nn } = torch;

const padding = () => torch.tensor([0, 0, 1, 0, 1, 0]).bool().view(2, 3);
const later = () => nn.Transformer.generateSquareSubsequentMask(5);
const withState = (x, ...state) => [x, state];
const withOptions =
  (options) =>
  (...inputs) => [...inputs, options()];
const block = () => new nn.TransformerEncoderLayer(4, 2, 6, 0);

// A layer, its inputs' shapes, and what PyTorch has: the digests of the results and of the parameters' gradients, and the
// number of keys in the state with the last of them. Then any function from the inputs to the arguments.
// biome-ignore format: a table
const LAYERS = [
  [() => new nn.RNN(3, 4, 2), [[5, 2, 3]], [-3.2811, -39.2513, 8, "bias_hh_l1"]],
  [() => new nn.RNN(3, 4, 1, "relu", false, true), [[2, 5, 3], [1, 2, 4]], [0.14552, 36.5123, 2, "weight_hh_l0"]],
  [() => new nn.GRU(3, 4, 2, { bidirectional: true }), [[35, 3], [4, 4]], [-2.09152, 187.2159, 16, "bias_hh_l1_reverse"]],
  [() => new nn.LSTM(3, 4, 2, { batchFirst: true, bidirectional: true, projSize: 2 }), [[2, 5, 3], [4, 2, 2], [4, 2, 4]], [-5.59734, -30.6889, 20, "weight_hr_l1_reverse"], withState],
  [() => new nn.LSTM(3, 4, { batchFirst: true }), [[40, 3]], [-3.8714, -42.6413, 4, "bias_hh_l0"]],
  [() => new nn.RNNCell(3, 4, { nonlinearity: "relu" }), [[2, 3]], [0.78756, 16.1759, 4, "bias_hh"]],
  [() => new nn.GRUCell(3, 4, false), [[3], [4]], [1.05139, -1.5256, 2, "weight_hh"]],
  [() => new nn.LSTMCell(3, 4), [[2, 3], [2, 4], [2, 4]], [1.71914, 4.4981, 4, "bias_hh"], withState],
  [() => new nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu", { normFirst: true, bias: false }), [[3, 2, 4]], [10.46, -31.7709, 6, "norm2.weight"], withOptions(() => ({ srcKeyPaddingMask: padding() }))],
  [() => new nn.TransformerDecoderLayer(4, 2, 6, 0, torch.tanh), [[5, 4], [3, 4]], [-0.83855, 14.2894, 18, "norm3.bias"], withOptions(() => ({ tgtIsCausal: true }))],
  [() => new nn.TransformerEncoder(block(), 2, new nn.LayerNorm(4)), [[5, 2, 4]], [2.43217, 188.7446, 26, "norm.bias"], withOptions(() => ({ mask: later() }))],
  [() => new nn.Transformer(4, 2, 1, 2, 6, 0, { batchFirst: true }), [[2, 3, 4], [2, 5, 4]], [-1.01157, -125.0776, 52, "decoder.norm.bias"], withOptions(() => ({ tgtMask: later(), srcKeyPaddingMask: padding(), memoryKeyPaddingMask: padding() }))],
];

for (const [make, shapes, [ofResults, ofGradients, ...keys], argumentsOf = Array.of] of backendShare(LAYERS)) {
  test(`${String(make).slice(13)} has PyTorch's state, results and gradients`, () => {
    const layer = make();
    const names = Object.keys(layer.stateDict());
    assert.deepEqual([names.length, names.at(-1)], keys);
    for (const [name, weight] of Object.entries(layer.namedParameters()))
      weight.detach().copy_(wave(weight.shape, name.length).mul(0.5));
    const forward = (...inputs) => [layer.forward(...argumentsOf(...inputs))].flat(2);
    for (const run of [forward, torch.jit(forward)]) {
      layer.zeroGrad();
      const results = run(...shapes.map(wave));
      results[0].flatten().cumsum(0).sin().sum().backward();
      assertNear(digest(results), ofResults);
      assertNear(digest(layer.parameters().map(({ grad }) => grad)), ofGradients);
    }
  });
}

test("a recurrent layer names an input or a state that does not fit", () => {
  const [lstm, x] = [new nn.LSTM(3, 4), torch.ones([5, 2, 3])];
  assert.throws(() => lstm.forward(x.unsqueeze(0)), /LSTM: the input must have 2 or 3 dimensions/);
  assert.throws(() => lstm.forward(x, torch.ones([1, 2, 4])), /LSTM: the state must be \[h, c\]/);
  assert.throws(() => new nn.LSTM(3, 4, { projSize: 4 }), /projSize, 4, must be less/);
});

test("a deep copy has tensors of its own, with the same roles and ties", () => {
  const model = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2), new nn.Linear(2, 2, false));
  model[2].weight = model[0].weight;
  model[0].bias.requiresGrad_(false);
  const [copy, x] = [nn.utils.deepCopy(model.eval()), torch.randn([3, 2])];
  const before = model.forward(x);
  for (const tensor of Object.values(model.stateDict())) tensor.zero_();
  assertTensors(copy.forward(x), before);
  assert.deepEqual(Object.keys(copy.stateDict()), Object.keys(model.stateDict()));
  assert.equal(copy[2].weight, copy[0].weight);
  assert.deepEqual(
    copy.parameters().map(({ requiresGrad }) => requiresGrad),
    [true, false, true, true],
  );
});

// Recurrent layers, over a whole sequence or for one step.

import { range } from "../../base/arrays.js";
import { UsageRangeError, UsageTypeError } from "../../base/errors.js";
import { describe } from "../../frontend/tensor/describe.js";
import * as param from "../../frontend/tensor/parameters.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import * as R from "../functional/recurrent.js";
import type { Module } from "../module.js";
import { type Arguments, count, PLACEMENT, positiveCount, probability, type Settings } from "../settings.js";
import { BIAS, initialize, layer, newBias, newParameter, resetByFanIn } from "./layer.js";

const SIZES = [positiveCount("inputSize"), positiveCount("hiddenSize")] as const;
const NUM_LAYERS = positiveCount("numLayers").or(1);
const NONLINEARITY = param.choice("tanh", "relu")("nonlinearity").or("tanh");
const STACKING = [
  BIAS,
  param.flag("batchFirst").or(false),
  probability("dropout").or(0),
  param.flag("bidirectional").or(false),
] as const;

const RNN_SETTINGS = [...SIZES, NUM_LAYERS, NONLINEARITY, ...STACKING, ...PLACEMENT] as const;
const GRU_SETTINGS = [...SIZES, NUM_LAYERS, ...STACKING, ...PLACEMENT] as const;
const LSTM_SETTINGS = [...SIZES, NUM_LAYERS, ...STACKING, count("projSize").or(0), ...PLACEMENT] as const;
const CELL_SETTINGS = [...SIZES, BIAS, ...PLACEMENT] as const;
const RNN_CELL_SETTINGS = [...SIZES, BIAS, NONLINEARITY, ...PLACEMENT] as const;

type Cell = Module & Settings<typeof SIZES>;
type Network = Cell & Omit<Settings<typeof GRU_SETTINGS>, "bias" | "device" | "dtype"> & { readonly projSize?: number };

const KINDS = ["weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"];

/** What follows a parameter's kind in its name, for each layer and direction. */
const suffixesOf = ({ numLayers, bidirectional }: Network): string[] =>
  range(numLayers).flatMap((i) => (bidirectional ? [`_l${i}`, `_l${i}_reverse`] : [`_l${i}`]));

const tensorsOf = (module: Module, suffix = ""): (Tensor | null)[] =>
  KINDS.map((kind) => Reflect.get(module, kind + suffix) ?? null);

function addParameters(module: Cell, gates: number, inputSize: number, suffix = "", projSize = 0): void {
  const width = gates * module.hiddenSize;
  const parameters = [
    newParameter(module, [width, inputSize]),
    newParameter(module, [width, projSize || module.hiddenSize]),
    newBias(module, [width]),
    newBias(module, [width]),
    ...(projSize ? [newParameter(module, [projSize, module.hiddenSize])] : []),
  ];
  for (const [i, parameter] of parameters.entries()) module.registerParameter(KINDS[i] + suffix, parameter);
}

function addLayers(network: Network, gates: number): void {
  const { inputSize, hiddenSize, projSize } = network;
  const directions = network.bidirectional ? 2 : 1;
  for (const [i, suffix] of suffixesOf(network).entries())
    addParameters(network, gates, i < directions ? inputSize : directions * (projSize || hiddenSize), suffix, projSize);
}

/** `input` and the parts of the state, all with a batch. A state that is not given is zeros, of these `widths`. */
function batched(module: Module, input: Tensor, hx: unknown, widths: number[], batchDim: number, layers: number[]) {
  const [{ name }, rank] = [module.constructor, layers.length + 2];
  if (!(input instanceof Tensor) || ![rank - 1, rank].includes(input.ndim))
    throw new UsageTypeError(
      `${name}: the input must have ${rank - 1} or ${rank} dimensions, but is ${describe(input)}`,
    );
  const given = hx === undefined || hx === null ? undefined : [hx].flat();
  const fits = (part: unknown): part is Tensor => part instanceof Tensor && part.ndim === input.ndim;
  if (given && !(given.length === widths.length && given.every(fits))) {
    const wanted = widths.length === 1 ? "a tensor" : "[h, c], each";
    throw new UsageTypeError(
      `${name}: the state must be ${wanted} with ${input.ndim} dimensions, but is ${describe(hx)}`,
    );
  }
  const isLone = input.ndim < rank;
  const x = isLone ? input.unsqueeze(batchDim) : input;
  const state =
    (given as Tensor[] | undefined)?.map((part) => (isLone ? part.unsqueeze(-2) : part)) ??
    widths.map((width) => x.newZeros([...layers, x.symSize(batchDim), width]));
  return { x, state, unbatched: (y: Tensor, dim = -2) => (isLone ? y.squeeze(dim) : y) };
}

/** The output, and then each part of the last state. */
function runNetwork(network: Network, operator: typeof R.gru | typeof R.lstm, input: Tensor, hx: unknown): Tensor[] {
  const { hiddenSize, projSize, numLayers, dropout, training, bidirectional, batchFirst } = network;
  const [suffixes, batchDim] = [suffixesOf(network), batchFirst ? 0 : 1];
  const widths = operator === R.lstm ? [projSize || hiddenSize, hiddenSize] : [hiddenSize];
  const { x, state, unbatched } = batched(network, input, hx, widths, batchDim, [suffixes.length]);
  const tensors = suffixes.flatMap((suffix) => tensorsOf(network, suffix));
  const [params, hasBiases] = [tensors.filter((tensor) => tensor !== null), tensors[2] !== null];
  const [output, ...last] = operator(
    x,
    state,
    params,
    hasBiases,
    numLayers,
    dropout,
    training,
    bidirectional,
    batchFirst,
  );
  return [unbatched(output, batchDim), ...last.map((part) => unbatched(part))];
}

function runCell(cell: Cell, operator: typeof R.gruCell | typeof R.lstmCell, input: Tensor, hx: unknown): Tensor[] {
  const widths = range(operator === R.lstmCell ? 2 : 1).map(() => cell.hiddenSize);
  const { x, state, unbatched } = batched(cell, input, hx, widths, 0, []);
  const [wIh, wHh, bIh, bHh] = tensorsOf(cell);
  return [operator(x, state, wIh as Tensor, wHh as Tensor, bIh, bHh)].flat().map((part) => unbatched(part));
}

const reset = (module: Cell): void => resetByFanIn(module.hiddenSize, ...module.parameters());

/** Layers of Elman's recurrence: each state is the `nonlinearity` of a linear function of the input and the last state. */
export class RNN extends layer(RNN_SETTINGS) {
  constructor(...args: Arguments<typeof RNN_SETTINGS>) {
    super(...args);
    addLayers(this, 1);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    reset(this);
  }

  /**
   * `input` is `[length, batch, features]`, with `batchFirst` `[batch, length, features]`, or `[length, features]`. Gives
   * the last layer's output at each step, and the last state of each layer and direction. `hx` is the first, or else zeros.
   */
  override forward(input: Tensor, hx?: Tensor | null): [output: Tensor, h: Tensor] {
    const [output, h] = runNetwork(this, this.nonlinearity === "tanh" ? R.rnnTanh : R.rnnRelu, input, hx);
    return [output, h];
  }
}

/** Layers of gated recurrent units. */
export class GRU extends layer(GRU_SETTINGS) {
  constructor(...args: Arguments<typeof GRU_SETTINGS>) {
    super(...args);
    addLayers(this, 3);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    reset(this);
  }

  /** The output at each step and the last state, with shapes as for `RNN`. */
  override forward(input: Tensor, hx?: Tensor | null): [output: Tensor, h: Tensor] {
    const [output, h] = runNetwork(this, R.gru, input, hx);
    return [output, h];
  }
}

/** Layers of long short-term memory. With a `projSize`, each output is projected to that width. */
export class LSTM extends layer(LSTM_SETTINGS) {
  constructor(...args: Arguments<typeof LSTM_SETTINGS>) {
    super(...args);
    if (this.projSize >= this.hiddenSize)
      throw new UsageRangeError(`LSTM: projSize, ${this.projSize}, must be less than hiddenSize, ${this.hiddenSize}`);
    addLayers(this, 4);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    reset(this);
  }

  /** The output at each step and the last state, with shapes as for `RNN`. A state is an output `h` and a memory `c`. */
  override forward(input: Tensor, hx?: readonly Tensor[] | null): [output: Tensor, state: [h: Tensor, c: Tensor]] {
    const [output, h, c] = runNetwork(this, R.lstm, input, hx);
    return [output, [h, c]];
  }
}

/** One step of one layer of an `RNN`. */
export class RNNCell extends layer(RNN_CELL_SETTINGS) {
  constructor(...args: Arguments<typeof RNN_CELL_SETTINGS>) {
    super(...args);
    addParameters(this, 1, this.inputSize);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    reset(this);
  }

  /** The state after `input`, which is `[batch, features]` or `[features]`. `hx` is the state before, or else zeros. */
  override forward(input: Tensor, hx?: Tensor | null): Tensor {
    return runCell(this, this.nonlinearity === "tanh" ? R.rnnTanhCell : R.rnnReluCell, input, hx)[0];
  }
}

/** One step of one layer of a `GRU`. */
export class GRUCell extends layer(CELL_SETTINGS) {
  constructor(...args: Arguments<typeof CELL_SETTINGS>) {
    super(...args);
    addParameters(this, 3, this.inputSize);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    reset(this);
  }

  /** The state after `input`, which is `[batch, features]` or `[features]`. `hx` is the state before, or else zeros. */
  override forward(input: Tensor, hx?: Tensor | null): Tensor {
    return runCell(this, R.gruCell, input, hx)[0];
  }
}

/** One step of one layer of an `LSTM`. */
export class LSTMCell extends layer(CELL_SETTINGS) {
  constructor(...args: Arguments<typeof CELL_SETTINGS>) {
    super(...args);
    addParameters(this, 4, this.inputSize);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    reset(this);
  }

  /** The state after `input`, which is `[batch, features]` or `[features]`. `hx` is the state before, or else zeros. */
  override forward(input: Tensor, hx?: readonly Tensor[] | null): [h: Tensor, c: Tensor] {
    const [h, c] = runCell(this, R.lstmCell, input, hx);
    return [h, c];
  }
}

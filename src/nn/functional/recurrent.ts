// Recurrent networks, over a whole sequence or for one step. As in PyTorch they are `torch.lstm` and so on.

import { range } from "../../base/arrays.js";
import { requireFloat, workingNode } from "../../ops/reduction/span.js";
import {
  commonDevice,
  defineOperator,
  fail,
  M,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Shape,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";
import { historiesOf } from "../../transforms/recurrence.js";
import { requireOneDType, resultLike } from "./arguments.js";
import { dropout } from "./dropout.js";
import { logistic, product } from "./formulas.js";

interface Cell {
  readonly gates: number;
  /** How many tensors its state has. The first is the output. */
  readonly parts: number;
  /** The next state, given what the input and the last output add to each gate. */
  readonly next: (fromInput: Node[], fromOutput: Node[], state: readonly Node[]) => Node[];
}

const tanh = (x: Node): Node => P.pointwise("tanh", x);

const elman = (activation: (x: Node) => Node): Cell => ({
  gates: 1,
  parts: 1,
  next: ([x], [h]) => [activation(P.add(x, h))],
});

const TANH = elman(tanh);
const RELU = elman((x) => P.where(P.le(x, 0), 0, x));

const GRU: Cell = {
  gates: 3,
  parts: 1,
  next(x, h, [previous]) {
    const [reset, update] = [0, 1].map((gate) => logistic(P.add(x[gate], h[gate])));
    const candidate = tanh(P.add(x[2], P.mul(reset, h[2])));
    return [P.add(candidate, P.mul(update, P.sub(previous, candidate)))];
  },
};

const LSTM: Cell = {
  gates: 4,
  parts: 2,
  next(x, h, [, previous]) {
    const [input, forget, candidate, output] = x.map((term, gate) => P.add(term, h[gate]));
    const memory = P.add(P.mul(logistic(forget), previous), P.mul(logistic(input), tanh(candidate)));
    return [P.mul(logistic(output), tanh(memory)), memory];
  },
};

/** The parameters of one layer in one direction. */
type Weights = { wIh: Node; wHh: Node; bIh?: Node; bHh?: Node; wHr?: Node };

const transposed = (matrix: Node): Node => P.moveDim(matrix, 0, 1);

const biased = (x: Node, bias: Node | undefined): Node => (bias ? P.add(x, P.broadcast(bias, x.shape)) : x);

function requireShapes(shapes: Record<string, [node: Node | undefined, shape: Shape]>): void {
  for (const [name, [node, shape]] of Object.entries(shapes))
    if (node) requireSameShape(node.shape, shape, S.message`${name} must have shape ${shape}, but has ${node.shape}`);
}

/** The history of each part of the state, as it goes through `x`, which is `[length, batch, features]`. */
function run(cell: Cell, x: Node, initial: readonly Node[], { wIh, wHh, bIh, bHh, wHr }: Weights): Node[] {
  const [, batch, features] = x.shape;
  const [outputSize, hiddenSize] = [initial[0].shape[1], initial[cell.parts - 1].shape[1]];
  const width = S.mul(hiddenSize, cell.gates);
  requireShapes({
    "each layer's state": [initial[0], [batch, wHr ? outputSize : hiddenSize]],
    "each layer's cell state": [initial[1], [batch, hiddenSize]],
    "the input's weight": [wIh, [width, features]],
    "the state's weight": [wHh, [width, outputSize]],
    "the input's bias": [bIh, [width]],
    "the state's bias": [bHh, [width]],
    "the projection": [wHr, [outputSize, hiddenSize]],
  });
  const gatesOf = (all: Node) => range(cell.gates).map((gate) => P.slice(all, 1, S.mul(hiddenSize, gate), hiddenSize));
  const [fromState, projection] = [transposed(wHh), wHr && transposed(wHr)];
  return historiesOf(initial, biased(product(x, transposed(wIh)), bIh), (state, row) => {
    const next = cell.next(gatesOf(row), gatesOf(biased(product(state[0], fromState), bHh)), state);
    return projection ? next.with(0, product(next[0], projection)) : next;
  });
}

/** Checks the tensors of a call, in which `input` and each part of the state have `rank` dimensions. */
function requireCall(cell: Cell, rank: number, input: Tensor, hx: Tensor[], params: (Tensor | null)[]): void {
  if (hx.length !== cell.parts) fail(`hx must hold ${cell.parts} tensors, but has ${hx.length}`);
  for (const [i, { ndim, sizes }] of [input, ...hx].entries())
    if (ndim !== rank) fail(S.message`${i ? "hx" : "input"} must have ${rank} dimensions, but has shape ${sizes}`);
  requireFloat(input.dtype);
  for (const part of hx) requireOneDType({ input, hx: part });
  for (const param of params) requireOneDType({ input, "each parameter": param });
  commonDevice([input, ...hx, ...params]);
}

const rowOf = (x: Node, index: S.Size): Node => P.view(x, M.pick(x.shape, 0, index));

/** `params` in `count` groups, one for each layer and direction. */
function weightsOf(cell: Cell, params: Tensor[], count: number, hasBiases: boolean): Weights[] {
  const plain = hasBiases ? ["wIh", "wHh", "bIh", "bHh"] : ["wIh", "wHh"];
  const names = cell === LSTM && params.length === count * (plain.length + 1) ? [...plain, "wHr"] : plain;
  if (params.length !== count * names.length)
    fail(`params must hold ${count * names.length} tensors, but has ${params.length}`);
  return range(count).map(
    (group) =>
      Object.fromEntries(names.map((name, i) => [name, workingNode(params[group * names.length + i])])) as Weights,
  );
}

const NETWORK = [
  param.tensors("params"),
  param.flag("hasBiases"),
  param.int("numLayers"),
  param.number("dropout"),
  param.flag("train"),
  param.flag("bidirectional"),
  param.flag("batchFirst"),
] as const;

const HX = param.oneOrMore(param.tensor)("hx");

const network = <Results extends Tensor[]>(name: string, cell: Cell) =>
  defineOperator(
    name,
    [param.tensor("input"), HX, ...NETWORK],
    (input, hx, params, hasBiases, numLayers, probability, train, bidirectional, batchFirst): Results => {
      requireCall(cell, 3, input, hx, params);
      if (numLayers < 1) fail(`numLayers must be positive, but is ${numLayers}`, RangeError);
      const directions = bidirectional ? 2 : 1;
      const count = numLayers * directions;
      for (const { sizes } of hx)
        requireThat(S.eq(sizes[0], count), S.message`hx must hold ${count} states, but has shape ${sizes}`);
      const weights = weightsOf(cell, params, count, hasBiases);
      const timeFirst = (x: Node) => (batchFirst ? transposed(x) : x);
      let x = timeFirst(workingNode(input));
      const [length] = x.shape;
      requireThat(S.gt(length, 0), S.message`the sequence is empty, since input has shape ${input.sizes}`);

      const finals: Node[][] = hx.map(() => []);
      for (const layer of range(numLayers)) {
        if (layer > 0) x = nodeOf(dropout(tensorOf(x), probability, train));
        const outputs = range(directions).map((direction) => {
          const [at, inOrder] = [layer * directions + direction, (rows: Node) => (direction ? P.flip(rows, 0) : rows)];
          const initial = hx.map((part) => rowOf(workingNode(part), at));
          const histories = run(cell, inOrder(x), initial, weights[at]);
          for (const [i, history] of histories.entries()) finals[i].push(P.slice(history, 0, S.sub(length, 1), 1));
          return inOrder(histories[0]);
        });
        x = P.concat(outputs, 2);
      }
      return [timeFirst(x), ...finals.map((states) => P.concat(states, 0))].map((y) => resultLike(input, y)) as Results;
    },
  );

/**
 * The output of an LSTM for `input`, which is `[length, batch, features]`, and its final `h` and `c`. `hx` holds their
 * initial values. For each layer and direction `params` has two weights, their biases if any, and a projection if any.
 */
export const lstm = network<[output: Tensor, h: Tensor, c: Tensor]>("lstm", LSTM);

/** As `lstm`, with gated recurrent units, whose state is one tensor. */
export const gru = network<[output: Tensor, h: Tensor]>("gru", GRU);

/** As `gru`, with each state the `tanh` of a linear function of the input and the last state. */
export const rnnTanh = network<[output: Tensor, h: Tensor]>("rnnTanh", TANH);

/** As `rnnTanh`, with `relu`. */
export const rnnRelu = network<[output: Tensor, h: Tensor]>("rnnRelu", RELU);

const oneStep = <Result>(name: string, cell: Cell) =>
  defineOperator(
    name,
    [
      param.tensor("input"),
      HX,
      param.tensor("wIh"),
      param.tensor("wHh"),
      param.tensor("bIh").or(null),
      param.tensor("bHh").or(null),
    ],
    (input, hx, wIh, wHh, bIh, bHh): Result => {
      requireCall(cell, 2, input, hx, [wIh, wHh, bIh, bHh]);
      const given = Object.entries({ wIh, wHh, bIh, bHh }).map(([key, param]) => [key, param && workingNode(param)]);
      const [x, ...state] = [input, ...hx].map((tensor) => workingNode(tensor));
      const histories = run(cell, P.reshape(x, [1, ...x.shape]), state, Object.fromEntries(given));
      const next = histories.map((history) => resultLike(input, rowOf(history, 0)));
      return (cell.parts === 1 ? next[0] : next) as Result;
    },
  );

/** One step of one layer of `lstm`, for an `input` of shape `[batch, features]`. */
export const lstmCell = oneStep<[h: Tensor, c: Tensor]>("lstmCell", LSTM);

/** One step of one layer of `gru`. */
export const gruCell = oneStep<Tensor>("gruCell", GRU);

/** One step of one layer of `rnnTanh`. */
export const rnnTanhCell = oneStep<Tensor>("rnnTanhCell", TANH);

/** One step of one layer of `rnnRelu`. */
export const rnnReluCell = oneStep<Tensor>("rnnReluCell", RELU);

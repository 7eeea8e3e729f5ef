// The state that a generated function works on, and a record of all that its caller can see.

import * as torch from "../../../dist/index.js";

const { nn, optim } = torch;
const FLOAT = { dtype: "float64" };

/** Tensors by their elements, and objects by their fields and by which of them are the same. */
function snapshot(value, seen = new Map()) {
  if (value instanceof torch.Tensor)
    return { shape: [...value.shape], requiresGrad: value.requiresGrad, data: [...value.data()] };
  if (typeof value !== "object" || value === null) return typeof value === "function" ? "a function" : value;
  if (seen.has(value)) return `object ${seen.get(value)} again`;
  seen.set(value, seen.size);
  return (value instanceof Map ? [...value] : Object.entries(value)).map(([key, item]) => [key, snapshot(item, seen)]);
}

export function makeWorld(optimizerName) {
  let [made, batches, uses] = [0, 0, 0];
  const fresh = (shape) => {
    const data = Array.from({ length: shape.reduce((a, b) => a * b) }, () => 2 * Math.sin(1.7 * ++made));
    return torch.tensor(data, { ...FLOAT, shape });
  };
  const zeros = () => torch.tensor([0, 0], FLOAT);
  const newFields = () => ({ h: zeros(), cache: null, list: [], count: 0, flag: false });

  class Box {
    #calls = 0;
    constructor() {
      Object.assign(this, newFields());
    }
    advance() {
      return ++this.#calls;
    }
  }
  class Net extends nn.Module {
    linear = new nn.Linear(2, 2, FLOAT);
    norm = new nn.BatchNorm1d(2, FLOAT);
    dropout = new nn.Dropout(0.25);
    state = newFields();
    box = new Box();
    caches = new Map([["first", newFields()]]);
    scales = new Map([["rows", new Map([["first", 1]])]]);
    weights = [new nn.Parameter(fresh([2]), false)];
    constructor() {
      super();
      Object.assign(this, newFields());
    }
    everyFourth() {
      return ++uses % 4 === 0 ? 1 : 0;
    }
  }
  class Wrapped {
    constructor(y) {
      this.y = y;
    }
  }

  torch.manualSeed(9);
  const net = new Net();
  const settings = optimizerName === "SGD" ? { momentum: 0.5, dampening: 0.25 } : { eps: 0.01 };
  const groups = [{ params: net.linear.parameters(), betas: [0.875, 0.75] }];
  const optimizer = new optim[optimizerName](groups, { lr: 1 / 16, ...settings });
  const buffer = zeros();
  const hidden = { taken: 0, phase: 0, rate: 1, weight: zeros(), calls: 0, total: zeros(), memo: new Map() };
  const schedule = new optim.lrScheduler.ExponentialLR(optimizer, 0.75);
  return {
    torch,
    Box,
    Wrapped,
    net,
    optimizer,
    schedule,
    buffer,
    fresh,
    newFields,
    newState: () => ({ ...newFields(), inner: newFields() }),
    table: fresh([4, 2]),
    hidden,
    take: () => ++batches,
    sum: (y) => y.detach().sum(0),
    append: (rows, y) => (rows ? torch.cat([rows, y.detach()]) : y.detach().clone()),
    loss: (y) => net.linear.forward(y.detach()).tanh().sum(),
    snapshot,
    everything: () => [
      net,
      buffer,
      hidden.taken,
      net.linear.weight.grad,
      optimizer.stateDict(),
      schedule.lastEpoch,
      torch.getRngState(),
    ],
  };
}

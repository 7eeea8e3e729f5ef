// What the sweep compares: a call's results, and derivatives of a weighted sum of them. `oracle.py` has the same.

import * as torch from "../../dist/index.js";

const CYCLE = 3;

export const isFloat = ({ dtype }) => dtype.includes("float");

/** Numbers that every float holds exactly. They differ between tensors, and if it `varies` within one. */
function weights(like, index, varies) {
  const positions = torch.arange(like.flatten().symSize(0)).mul(Number(varies));
  return positions.add(index).remainder(CYCLE).mul(0.5).add(0.5).to(like.dtype).view(like.symShape);
}

/** For each quantity, the function from the inputs to a list of tensors. */
export function quantitiesOf(call, varies) {
  const value = (...inputs) => [call(...inputs)].flat();
  const floatResults = (...inputs) => value(...inputs).filter(isFloat);
  const floatsAmong = (inputs) => [...inputs.keys()].filter((i) => isFloat(inputs[i]));
  const pullBack =
    (fn, scale = 1) =>
    (...inputs) => {
      const loss = (...given) =>
        fn(...given).reduce((sum, y, i) => sum.add(y.mul(weights(y, i, varies).mul(scale)).sum()), torch.tensor(0));
      return torch.grad(loss, { argnums: floatsAmong(inputs) })(...inputs);
    };
  function tangent(...inputs) {
    const [positions, floats] = [floatsAmong(inputs), inputs.filter(isFloat)];
    const ofFloats = (...given) => floatResults(...inputs.map((x, i) => given[positions.indexOf(i)] ?? x));
    const directions = floats.map((x, i) => weights(x, i, varies));
    return torch.jvp(ofFloats, floats, directions)[1];
  }
  const gradient = pullBack(floatResults);
  return { value, gradient, masked: pullBack(floatResults, 0), tangent, curvature: pullBack(gradient) };
}

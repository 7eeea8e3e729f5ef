// Random networks of the layers that backends have routines for, as lines that turn `x` into the next `x`.
// A line takes its widths from `x`, so any may be left out. `w(...shape)` is the next weight.

import { isUsable } from "../../support/tensors.js";
import { Random } from "../random.js";

/** Around the widths of vectors and tiles. */
const WIDTHS = [1, 3, 7, 8, 13, 16, 24, 32, 33, 48, 64, 65, 96];

const activation = (r, isSmooth) =>
  r.pick("F.gelu", "F.silu", "torch.tanh", "", ...(isSmooth ? [] : ["F.relu", "F.relu", "F.leakyRelu"]));

function convolution(r, { isSmooth, rank }) {
  const each = (...choices) => `[${Array.from({ length: rank }, () => r.pick(...choices))}]`;
  const [taps, dilation] = r.pick([each(3), 1], [each(1), 1], [each(1, 2, 3, 5, 7), each(1, 1, 2)]);
  const groups = r.pick("1", "1", "1", "x.size(1)", "(x.size(1) % 2 ? 1 : 2)");
  const out = groups === "x.size(1)" ? r.pick(1, 1, 2) : r.pick(...WIDTHS);
  const options = `{ stride: ${r.pick(1, 1, 2, each(1, 2, 3))}, padding: ${r.pick(1, each(0, 1, 3))}, dilation: ${dilation}, groups: ${groups} }`;
  const [name, channels] = r.oneIn(6)
    ? ["convTranspose", `x.size(1), ${out}`]
    : ["conv", `${groups} * ${out}, x.size(1) / ${groups}`];
  const bias = r.pick("null", `w(${groups} * ${out})`);
  return `x = ${activation(r, isSmooth)}(F.${name}${rank}d(x, w(${channels}, ...${taps}), ${bias}, ${options}));`;
}

const batchNorm = (r, of) =>
  r.oneIn(2)
    ? `F.batchNorm(${of}, null, null, w(x.size(1)), w(x.size(1)), true, 0.1, 0.1)`
    : `F.batchNorm(${of}, w(x.size(1)).detach(), w(x.size(1)).detach().exp(), w(x.size(1)), w(x.size(1)))`;

/** Layers on `[batch, channels, ...places]`. */
const IMAGES = [
  convolution,
  convolution,
  convolution,
  (r, { isSmooth, rank }) => {
    const inner = `F.conv${rank}d(x, w(x.size(1), x.size(1), ${Array(rank).fill(r.pick(1, 3))}), { padding: "same" })`;
    return `x = ${activation(r, isSmooth)}(${batchNorm(r, inner)}.add(x));`;
  },
  (r) => `x = ${batchNorm(r, "x")};`,
  (r, { isSmooth, rank }) =>
    `x = F.${isSmooth ? "avg" : r.pick("max", "max", "avg")}Pool${rank}d(x, ${r.pick(2, 3)}, ${r.pick(1, 2, 3)}, ${r.pick(0, 1)}, { ceilMode: ${r.oneIn(3)} });`,
  (r, { rank }) => `x = F.adaptiveAvgPool${rank}d(x, ${r.pick(1, 3, 5)});`,
  (r) => r.pick("x = torch.cat([x, x.sin()], 1);", "x = x.narrow(1, 0, (x.size(1) + 1) >> 1);", "x = x.flip(-1);"),
];

function attention(r, { isSmooth }) {
  const [keyHeads, group, width] = [r.between(1, 3), r.pick(1, 1, 2, 4), r.pick(5, 8, 16, 20, 32, 64, 80, 128)];
  const heads = keyHeads * group;
  const behind = "torch.arange(x.symSize(1)).unsqueeze(1).sub(torch.arange(x.symSize(1)))";
  const options = [
    r.pick(
      "isCausal: false",
      "isCausal: true",
      `attnMask: ${behind}.abs().le(${r.pick(0, 3, 40)})`,
      `attnMask: ${behind}.abs().mul(w(${heads}, 1, 1).abs().mul(-0.1))`,
      "attnMask: torch.arange(x.symSize(1)).le(torch.arange(x.symSize(0)).mul(9).add(2).view(-1, 1, 1, 1))",
    ),
    `enableGqa: ${group > 1}`,
    ...(!isSmooth && r.oneIn(5) ? ["dropoutP: 0.25"] : []),
  ];
  const parts = `F.linear(x, w(${(heads + 2 * keyHeads) * width}, x.size(2))).unflatten(2, [-1, ${width}]).transpose(1, 2).split([${heads}, ${keyHeads}, ${keyHeads}], 1)`;
  return `x = F.scaledDotProductAttention(...${parts}, { ${options.join(", ")} }).transpose(1, 2).flatten(2);`;
}

function experts(r, { isSmooth }) {
  const [count, hidden] = [r.pick(2, 3, 8), r.pick(...WIDTHS)];
  const routes = `torch.arange(h.symSize(0)).unsqueeze(1).mul(${r.between(0, 7)}).add(torch.arange(2)).remainder(${count + 1})`;
  const weights = r.oneIn(2)
    ? `w(${count}, ${hidden}, h.size(1)).unbind()`
    : `Array.from({ length: ${count} }, () => w(${hidden}, h.size(1)))`;
  const out = `F.linear(${activation(r, isSmooth)}(F.linear(h.index(token), up[e])), down.index(e)).mul(shares.index(token, slot, null))`;
  const add = r.pick(`y.indexAdd_(0, token, ${out})`, `y.indexPut_([token], y.index(token).add(${out}))`);
  return `{ const h = x.flatten(0, 1), y = torch.zerosLike(h), chosen = ${routes}, shares = F.linear(h, w(2, h.size(1))).softmax(1), up = ${weights}, down = w(${count}, h.size(1), ${hidden}); for (let e = 0; e < ${count}; e++) { const [token, slot] = torch.where(chosen.eq(e)); ${add}; } x = y.viewAs(x); }`;
}

const scrambled = (r) => `torch.arange(x.symSize(1).mul(3)).square().add(${r.below(9)}).remainder(x.symSize(1))`;

/** Layers on `[batch, tokens, width]`. */
const SEQUENCES = [
  attention,
  attention,
  experts,
  (r, { isSmooth }) => {
    const out = r.pick(...WIDTHS, 200);
    return `x = ${activation(r, isSmooth)}(F.linear(x, w(${out}, x.size(2)), ${r.pick("null", `w(${out})`)}));`;
  },
  (r, { isSmooth }) => `x = ${activation(r, isSmooth)}(x.matmul(w(x.size(2), x.size(2))).add(x));`,
  () => "x = F.layerNorm(x, [x.size(2)], w(x.size(2)), w(x.size(2)), 0.1);",
  (r) =>
    `x = x.mul(F.crossEntropy(x.flatten(0, 1), torch.arange(x.symSize(0).mul(x.symSize(1))).remainder(x.size(2)), { labelSmoothing: ${r.pick(0, 0.1)}, ignoreIndex: ${r.pick(-100, 1)} }).mul(0.25));`,
  (r) => `x = x.indexAdd(1, ${scrambled(r)}, x.indexSelect(1, ${scrambled(r)})).mul(0.25);`,
  (r, { isSmooth }) =>
    isSmooth
      ? "x = x.softmax(-1);"
      : r.pick(`x = x.topk(Math.min(x.size(2), ${r.pick(1, 2, 9, 40)})).values;`, "x = x.sort(1).values;"),
];

export function generateNetwork(seed, { lines = 4, calls = 3 } = {}) {
  const r = new Random(seed);
  const dtype = r.pick(
    ...["float32", "float32", "float32", "float64", "bfloat16", "bfloat16", "float16"].filter(isUsable),
  );
  // Rounding to 16 bits moves many values over a kink or a tie, so those networks have none.
  const traits = { isSmooth: dtype.endsWith("16"), rank: r.pick(0, 0, 0, 0, 1, 2, 2, 2, 3) };
  const width = r.pick(...WIDTHS);
  const places = () => Array.from({ length: traits.rank }, () => r.between(3, [0, 150, 21, 6][traits.rank]));
  const shape = () =>
    traits.rank > 0
      ? [r.between(1, 3), width, ...places()]
      : [r.between(1, 3), r.pick(1, 2, 17, 64, 67, 130, r.between(1, 300)), width];
  return {
    seed,
    dtype,
    mode: r.pick("infer", "infer", "grad", "backward", "eager", "vmap"),
    dynamic: r.pick(undefined, true, false),
    body: Array.from({ length: r.between(1, lines) }, () => r.pick(...(traits.rank ? IMAGES : SEQUENCES))(r, traits)),
    shapes: Array.from({ length: r.between(1, calls) }, shape),
  };
}

export function* simplerNetworks(network) {
  for (const key of ["shapes", "body"])
    if (network[key].length > 1)
      for (const i of network[key].keys()) yield { ...network, [key]: network[key].toSpliced(i, 1) };
  if (network.dynamic !== false) yield { ...network, dynamic: false };
}

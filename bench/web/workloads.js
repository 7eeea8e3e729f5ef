// The workloads that fulmen and its peers in JavaScript are timed on: their sizes, and seeded inputs and weights.
//
// A tensor is `{ shape, values }`, with a Float32Array or an Int32Array. Weights have their checkpoints' names and layouts.
// Each library has a module whose `rows[name](library, data, device)` puts the data on the device, and resolves to a call.
// That computes the result and resolves to its elements, on the host.

const sizeOf = (shape) => shape.reduce((a, b) => a * b, 1);

/** Makes tensors from one xorshift stream. */
function seeded(seed) {
  let state = seed;
  function next() {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 8) / 2 ** 24;
  }
  function uniform(shape, low, high) {
    const values = new Float32Array(sizeOf(shape));
    for (let i = 0; i < values.length; i++) values[i] = low + (high - low) * next();
    return { shape, values };
  }
  const spread = (shape, deviation = 1) => uniform(shape, -deviation * Math.sqrt(3), deviation * Math.sqrt(3));
  return {
    uniform,
    spread,
    integers: (shape, end) => ({ shape, values: Int32Array.from(uniform(shape, 0, end - 1).values) }),
    /** Weights that keep the scale of `depth` inputs, and a bias. */
    affine: (name, shape, depth, biases) => ({
      [`${name}.weight`]: spread(shape, depth ** -0.5),
      [`${name}.bias`]: spread([biases], 0.02),
    }),
    norm: (name, width) => ({
      [`${name}.weight`]: uniform([width], 0.9, 1.1),
      [`${name}.bias`]: spread([width], 0.02),
    }),
  };
}

export const range = (length) => Array.from({ length }, (_, i) => i);

/** The shape of all-MiniLM-L6-v2. The result is the mean of the hidden states of each row's real tokens. */
function minilm() {
  const config = { vocabulary: 30522, positions: 512, width: 384, hidden: 1536, heads: 12, layers: 6, epsilon: 1e-12 };
  const [{ spread, integers, affine, norm }, { width, hidden }, batch, length] = [seeded(2), config, 8, 64];
  const linear = (name, from, to) => affine(name, [to, from], from, to);
  const layers = range(config.layers).flatMap((i) => [
    ...["self.query", "self.key", "self.value", "output.dense"].map((part) =>
      linear(`encoder.layer.${i}.attention.${part}`, width, width),
    ),
    norm(`encoder.layer.${i}.attention.output.LayerNorm`, width),
    linear(`encoder.layer.${i}.intermediate.dense`, width, hidden),
    linear(`encoder.layer.${i}.output.dense`, hidden, width),
    norm(`encoder.layer.${i}.output.LayerNorm`, width),
  ]);
  const embeddings = {
    "embeddings.word_embeddings.weight": spread([config.vocabulary, width]),
    "embeddings.position_embeddings.weight": spread([config.positions, width]),
    "embeddings.token_type_embeddings.weight": spread([2, width]),
  };
  const isReal = Int32Array.from(range(batch * length), (i) => i % length < length - 3 * Math.floor(i / length));
  return {
    config,
    weights: Object.assign(embeddings, norm("embeddings.LayerNorm", width), ...layers),
    ids: integers([batch, length], config.vocabulary),
    mask: { shape: [batch, length], values: isReal },
  };
}

/** torchvision's ResNet-18, for inference. The result is the logits. */
function resnet18() {
  const { uniform, spread, affine, norm } = seeded(3);
  const normed = (convolution, name, from, to, size) => ({
    [`${convolution}.weight`]: spread([to, from, size, size], (from * size * size) ** -0.5),
    ...norm(name, to),
    [`${name}.running_mean`]: spread([to], 0.1),
    [`${name}.running_var`]: uniform([to], 0.5, 1),
  });
  const widths = [64, 64, 64, 128, 128, 256, 256, 512, 512];
  const blocks = range(8).map((i) => {
    const [from, to] = widths.slice(i);
    return { name: `layer${1 + (i >> 1)}.${i % 2}`, from, to, stride: to / from };
  });
  const parts = blocks.flatMap(({ name, from, to }) => [
    normed(`${name}.conv1`, `${name}.bn1`, from, to, 3),
    normed(`${name}.conv2`, `${name}.bn2`, to, to, 3),
    from === to ? {} : normed(`${name}.downsample.0`, `${name}.downsample.1`, from, to, 1),
  ]);
  return {
    config: { blocks, epsilon: 1e-5 },
    weights: Object.assign(normed("conv1", "bn1", 3, 64, 7), ...parts, affine("fc", [1000, 512], 512, 1000)),
    images: spread([1, 3, 224, 224]),
  };
}

/** The shape of DistilGPT-2, whose matrices are `[from, to]`. The result is the new tokens, each the likeliest. */
function generate() {
  const config = { vocabulary: 50257, positions: 1024, width: 768, hidden: 3072, heads: 12, layers: 6, epsilon: 1e-5 };
  const [{ spread, integers, affine, norm }, { width, hidden }] = [seeded(4), config];
  const linear = (name, from, to) => affine(name, [from, to], from, to);
  const layers = range(config.layers).flatMap((i) => [
    norm(`transformer.h.${i}.ln_1`, width),
    linear(`transformer.h.${i}.attn.c_attn`, width, 3 * width),
    linear(`transformer.h.${i}.attn.c_proj`, width, width),
    norm(`transformer.h.${i}.ln_2`, width),
    linear(`transformer.h.${i}.mlp.c_fc`, width, hidden),
    linear(`transformer.h.${i}.mlp.c_proj`, hidden, width),
  ]);
  // With faint tokens and loud positions, the text is not one token over and over.
  const embeddings = {
    "transformer.wte.weight": spread([config.vocabulary, width], 0.1),
    "transformer.wpe.weight": spread([config.positions, width]),
  };
  return {
    config,
    weights: Object.assign(embeddings, ...layers, norm("transformer.ln_f", width)),
    prompt: integers([1, 16], config.vocabulary),
    tokens: 32,
  };
}

/** Mixtral's layer: each token goes to 2 of 8 experts, `w2(silu(w1 x) * w3 x)`, weighed by the softmax of their scores. */
function experts() {
  const [{ spread }, tokens, count, width, hidden] = [seeded(7), 512, 8, 512, 1792];
  const weight = (...shape) => spread(shape, shape.at(-1) ** -0.5);
  return {
    x: spread([tokens, width]),
    gate: weight(count, width),
    w1: weight(count, hidden, width),
    w2: weight(count, width, hidden),
    w3: weight(count, hidden, width),
  };
}

export const WORKLOADS = {
  matmul() {
    const { spread } = seeded(1);
    return { a: spread([1024, 1024]), b: spread([1024, 1024]) };
  },
  minilm,
  resnet18,
  generate,
  /** The result has 32 bits: for each element, how many edges are less. */
  bucketize() {
    const { spread } = seeded(5);
    const edges = spread([1025]);
    edges.values.sort();
    return { x: spread([2 ** 22]), edges };
  },
  /** The mean of the squares of the elements above 0.5. */
  masked_mean: () => ({ x: seeded(6).uniform([2 ** 24], 0, 1) }),
  experts,
};

/** The greatest difference between two results, as a share of the greatest element. */
export function differenceOf(result, reference) {
  if (result.length !== reference.length) return Infinity;
  let [difference, greatest] = [0, 0];
  for (let i = 0; i < reference.length; i++) {
    difference = Math.max(difference, Math.abs(result[i] - reference[i]));
    greatest = Math.max(greatest, Math.abs(reference[i]));
  }
  return difference / greatest;
}

export const mapValues = (object, fn) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, fn(value, name)]));

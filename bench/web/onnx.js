// The workloads in ONNX Runtime. The library is the module "onnxruntime-web", and the device an execution provider.
// The graphs are those that an exporter would write, and the runtime fuses, folds and packs what it can. Inputs stay in
// the session, as the other libraries' stay on their devices. It has no search in sorted edges, so that is written out.

import { FLOAT, Graph, INT32 } from "./onnx-graph.js";
import { mapValues, range } from "./workloads.js";

/** The graph, its operators as functions such as `op.Add([a, b])`, and `weights` as its constants. */
function start(weights = {}) {
  const graph = new Graph();
  const op = new Proxy({}, { get: (_, name) => graph.apply.bind(graph, name) });
  return { graph, op, w: mapValues(weights, (weight) => graph.constant(weight)) };
}

const open = (ort, graph, device, options) =>
  ort.InferenceSession.create(graph.serialize(), { executionProviders: [device], logSeverityLevel: 3, ...options });

async function calling(ort, graph, device, result, type) {
  graph.output(result, type);
  const session = await open(ort, graph, device);
  return async () => (await session.run({}))[result].data;
}

const integer = (graph, value) => graph.constant({ shape: [], values: Int32Array.of(value) });

const layerNorm = (op, w, name, x, epsilon) =>
  op.LayerNormalization([x, w[`${name}.weight`], w[`${name}.bias`]], { epsilon });

const swapHeads = (op, x) => op.Transpose([x], { perm: [0, 2, 1, 3] });

/** Of tensors `[batch, heads, length, width]`. Gives `[batch, length, heads * width]`. */
function attention(op, [query, key, value], width, bias) {
  const scores = op.Mul([op.MatMul([query, op.Transpose([key], { perm: [0, 1, 3, 2] })]), width ** -0.5]);
  return op.Reshape([swapHeads(op, op.MatMul([op.Softmax([op.Add([scores, bias])]), value])), [0, 0, -1]]);
}

const linear = (op, x, weight) => op.MatMul([x, op.Transpose([weight])]);

export const rows = {
  /** As a constant, `b` is packed once. */
  matmul(ort, { a, b }, device) {
    const { graph, op, w } = start({ b });
    return calling(ort, graph, device, op.MatMul([graph.resident(a), w.b]));
  },

  minilm(ort, { config, weights, ids, mask }, device) {
    const [{ graph, op, w }, { heads, width, epsilon }] = [start(weights), config];
    const dense = (name, x) => op.Add([linear(op, x, w[`${name}.weight`]), w[`${name}.bias`]]);
    const norm = (name, x) => layerNorm(op, w, `${name}.LayerNorm`, x, epsilon);
    const lookUp = (kind, indices) => op.Gather([w[`embeddings.${kind}_embeddings.weight`], indices]);
    const isReal = op.Cast([graph.resident(mask)], { to: FLOAT });
    const bias = op.Unsqueeze([op.Mul([op.Sub([isReal, 1]), 1e9]), [1, 2]]);
    const places = op.Add([lookUp("position", range(ids.shape[1])), lookUp("token_type", [0])]);
    let x = norm("embeddings", op.Add([lookUp("word", graph.resident(ids)), places]));
    for (const layer of range(config.layers)) {
      const name = `encoder.layer.${layer}`;
      const parts = ["query", "key", "value"].map((part) =>
        swapHeads(op, op.Reshape([dense(`${name}.attention.self.${part}`, x), [0, 0, heads, -1]])),
      );
      const attended = dense(`${name}.attention.output.dense`, attention(op, parts, width / heads, bias));
      x = norm(`${name}.attention.output`, op.Add([attended, x]));
      const hidden = op.Gelu([dense(`${name}.intermediate.dense`, x)]);
      x = norm(`${name}.output`, op.Add([dense(`${name}.output.dense`, hidden), x]));
    }
    const [shares, total] = [op.Unsqueeze([isReal, [2]]), (terms) => op.ReduceSum([terms, [1]], { keepdims: 0 })];
    return calling(ort, graph, device, op.Div([total(op.Mul([x, shares])), total(shares)]));
  },

  resnet18(ort, { config, weights, images }, device) {
    const { graph, op, w } = start(weights);
    const sliding = (size, stride) => ({
      kernel_shape: [size, size],
      strides: [stride, stride],
      pads: Array(4).fill(size >> 1),
    });
    function normed(x, convolution, norm, stride = 1) {
      const name = `${convolution}.weight`;
      const statistics = ["weight", "bias", "running_mean", "running_var"].map((part) => w[`${norm}.${part}`]);
      return op.BatchNormalization([op.Conv([x, w[name]], sliding(weights[name].shape[2], stride)), ...statistics]);
    }
    function block(x, { name, stride }) {
      const inner = op.Relu([normed(x, `${name}.conv1`, `${name}.bn1`, stride)]);
      const skip = stride === 1 ? x : normed(x, `${name}.downsample.0`, `${name}.downsample.1`, stride);
      return op.Relu([op.Add([normed(inner, `${name}.conv2`, `${name}.bn2`), skip])]);
    }
    const stem = op.MaxPool([op.Relu([normed(graph.resident(images), "conv1", "bn1", 2)])], sliding(3, 2));
    const features = op.Flatten([op.GlobalAveragePool([config.blocks.reduce(block, stem)])]);
    return calling(ort, graph, device, op.Gemm([features, w["fc.weight"], w["fc.bias"]], { transB: 1 }));
  },

  /** One run for each token, which takes the keys and values so far, and gives them with its own. */
  async generate(ort, { config, weights, prompt, tokens }, device) {
    const [{ graph, op, w }, { heads, width, epsilon }] = [start(weights), config];
    const dense = (name, x) => op.Add([op.MatMul([x, w[`${name}.weight`]]), w[`${name}.bias`]]);
    const lookUp = (table, name) => op.Gather([w[`transformer.${table}.weight`], graph.input(name, INT32, [1, "new"])]);
    const [bias, pasts, presents] = [graph.input("bias", FLOAT, ["new", "all"]), [], []];
    function extended(part) {
      pasts.push(graph.input(`past${pasts.length}`, FLOAT, [1, heads, "old", width / heads]));
      presents.push(graph.output(op.Concat([pasts.at(-1), part], { axis: 2 })));
      return presents.at(-1);
    }
    let x = op.Add([lookUp("wte", "ids"), lookUp("wpe", "positions")]);
    for (const layer of range(config.layers)) {
      const name = `transformer.h.${layer}`;
      const joined = dense(`${name}.attn.c_attn`, layerNorm(op, w, `${name}.ln_1`, x, epsilon));
      const [query, ...added] = op
        .Split([joined], { axis: 2, num_outputs: 3, results: 3 })
        .map((part) => swapHeads(op, op.Reshape([part, [0, 0, heads, -1]])));
      x = op.Add([
        x,
        dense(`${name}.attn.c_proj`, attention(op, [query, ...added.map(extended)], width / heads, bias)),
      ]);
      const hidden = dense(`${name}.mlp.c_fc`, layerNorm(op, w, `${name}.ln_2`, x, epsilon));
      x = op.Add([x, dense(`${name}.mlp.c_proj`, op.Gelu([hidden], { approximate: "tanh" }))]);
    }
    const last = layerNorm(op, w, "transformer.ln_f", op.Gather([x, [-1]], { axis: 1 }), epsilon);
    const likeliest = op.ArgMax([linear(op, last, w["transformer.wte.weight"])], { axis: -1 });
    const next = graph.output(op.Cast([likeliest], { to: INT32 }), INT32);
    const location = device === "webgpu" ? "gpu-buffer" : "cpu";
    const preferredOutputLocation = Object.fromEntries(presents.map((name) => [name, location]));
    const session = await open(ort, graph, device, { preferredOutputLocation });

    return async () => {
      let cache = pasts.map(() => new ort.Tensor(new Float32Array(), [1, heads, 0, width / heads]));
      const made = [];
      for (let [ids, old] = [prompt.values, 0]; made.length < tokens; ids = Int32Array.of(made.at(-1))) {
        const [positions, all] = [ids.map((_, i) => old + i), old + ids.length];
        const future = [...positions].flatMap((position) => range(all).map((key) => (key > position ? -1e9 : 0)));
        const results = await session.run({
          ids: new ort.Tensor(ids, [1, ids.length]),
          positions: new ort.Tensor(positions, [1, ids.length]),
          bias: new ort.Tensor(Float32Array.from(future), [ids.length, all]),
          ...Object.fromEntries(pasts.map((name, i) => [name, cache[i]])),
        });
        for (const tensor of cache) tensor.dispose();
        [cache, old] = [presents.map((name) => results[name]), all];
        made.push(results[next].data[0]);
      }
      for (const tensor of cache) tensor.dispose();
      return made;
    };
  },

  /** Padded edges spare the search its clamps. */
  bucketize(ort, data, device) {
    const [{ graph, op }, most] = [start(), 2 ** Math.floor(Math.log2(data.edges.shape[0]))];
    const values = Float32Array.from(range(2 * most), (i) => data.edges.values[i - 1] ?? Infinity);
    const [x, edges] = [graph.resident(data.x), graph.constant({ shape: [2 * most], values })];
    let less = integer(graph, 0);
    for (let step = most; step >= 1; step /= 2) {
      const more = op.Add([less, integer(graph, step)]);
      const edge = step === most ? values[most] : op.GatherElements([edges, more]);
      less = op.Where([op.Less([edge, x]), more, less]);
    }
    return calling(ort, graph, device, less, INT32);
  },

  /** Two sums are quicker than `Compress`. By rows they are shared between threads. */
  masked_mean(ort, data, device) {
    const { graph, op } = start();
    const x = op.Reshape([graph.resident(data.x), [4096, -1]]);
    const total = (terms) => op.ReduceSum([op.ReduceSum([terms, [1]])]);
    const isChosen = op.Cast([op.Greater([x, 0.5])], { to: FLOAT });
    return calling(ort, graph, device, op.Div([total(op.Mul([op.Mul([x, x]), isChosen])), total(isChosen)]));
  },

  experts(ort, { x: tokens, gate, ...stacks }, device) {
    const [{ graph, op, w }, [count, width]] = [start({ gate }), gate.shape];
    const x = graph.resident(tokens);
    const [scores, chosen] = op.TopK([linear(op, x, w.gate), [2]], { results: 2 });
    const shares = op.Softmax([scores]);
    const parts = range(count).map((e) => {
      const { w1, w2, w3 } = mapValues(stacks, ({ shape: [, ...shape], values }) => {
        const length = values.length / count;
        return graph.constant({ shape, values: values.subarray(e * length, (e + 1) * length) });
      });
      const places = op.Transpose([op.NonZero([op.Equal([chosen, [e]])])]);
      const h = op.Gather([x, op.Gather([places, integer(graph, 0)], { axis: 1 })]);
      const gated = linear(op, h, w1);
      return { places, out: linear(op, op.Mul([op.Mul([gated, op.Sigmoid([gated])]), linear(op, h, w3)]), w2) };
    });
    const joined = (key) =>
      op.Concat(
        parts.map((part) => part[key]),
        { axis: 0 },
      );
    const pairs = op.ScatterND([op.ConstantOfShape([[tokens.shape[0], 2, width]]), joined("places"), joined("out")]);
    const weighed = op.Mul([pairs, op.Unsqueeze([shares, [2]])]);
    return calling(ort, graph, device, op.ReduceSum([weighed, [1]], { keepdims: 0 }));
  },
};

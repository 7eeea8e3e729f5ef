// The workloads in TensorFlow.js. The library is the module "@tensorflow/tfjs-core", and the device a registered backend.
// Weights are put in the layouts that it likes, and batch norms are folded into them, as its converter would do.

import { mapValues, range } from "./workloads.js";

async function tensorsOf(tf, tensors, device) {
  if (!(await tf.setBackend(device))) throw new Error(`TensorFlow.js can't start its backend ${device}`);
  return mapValues(tensors, ({ shape, values }) => tf.tensor(values, shape));
}

async function consumed(result) {
  const values = await result.data();
  result.dispose();
  return values;
}

const calling = (tf, fn) => () => consumed(tf.tidy(fn));

function layerNorm(tf, w, name, x, epsilon) {
  const centred = tf.sub(x, tf.mean(x, -1, true));
  const scale = tf.rsqrt(tf.add(tf.mean(tf.square(centred), -1, true), epsilon));
  return tf.add(tf.mul(tf.mul(centred, scale), w[`${name}.weight`]), w[`${name}.bias`]);
}

const linear = (tf, w, name, a) => tf.fused.matMul({ a, b: w[`${name}.weight`], bias: w[`${name}.bias`] });

/** Of tensors `[batch, heads, length, width]`. Gives `[batch * length, heads * width]`. */
function attention(tf, query, key, value, bias) {
  const [batch, , length, width] = query.shape;
  const scores = tf.mul(tf.matMul(query, key, false, true), width ** -0.5);
  const mixed = tf.matMul(tf.softmax(bias ? tf.add(scores, bias) : scores), value);
  return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch * length, -1]);
}

const splitHeads = (tf, x, batch, heads) =>
  tf.transpose(tf.reshape(x, [batch, x.shape[0] / batch, heads, -1]), [0, 2, 1, 3]);

export const rows = {
  async matmul(tf, data, device) {
    const { a, b } = await tensorsOf(tf, data, device);
    return calling(tf, () => tf.matMul(a, b));
  },

  async minilm(tf, { config, weights, ids, mask }, device) {
    const given = await tensorsOf(
      tf,
      { ...weights, ids, mask: { ...mask, values: Float32Array.from(mask.values) } },
      device,
    );
    const w = mapValues(given, (x, name) => (name.startsWith("encoder") && x.rank === 2 ? tf.transpose(x) : x));
    const [batch, length] = ids.shape;
    const norm = (name, x) => layerNorm(tf, w, `${name}.LayerNorm`, x, config.epsilon);
    const table = (kind) => w[`embeddings.${kind}_embeddings.weight`];
    const gelu = (x) => tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1));
    return calling(tf, () => {
      const shares = tf.reshape(w.mask, [batch, length, 1]);
      const bias = tf.reshape(tf.mul(tf.sub(shares, 1), 1e9), [batch, 1, 1, length]);
      const places = tf.add(tf.slice(table("position"), 0, length), tf.slice(table("token_type"), 0, 1));
      let x = norm("embeddings", tf.reshape(tf.add(tf.gather(table("word"), w.ids), places), [batch * length, -1]));
      for (const layer of range(config.layers)) {
        const name = `encoder.layer.${layer}`;
        const parts = ["query", "key", "value"].map((part) =>
          splitHeads(tf, linear(tf, w, `${name}.attention.self.${part}`, x), batch, config.heads),
        );
        const attended = linear(tf, w, `${name}.attention.output.dense`, attention(tf, ...parts, bias));
        x = norm(`${name}.attention.output`, tf.add(x, attended));
        const hidden = gelu(linear(tf, w, `${name}.intermediate.dense`, x));
        x = norm(`${name}.output`, tf.add(x, linear(tf, w, `${name}.output.dense`, hidden)));
      }
      return tf.div(tf.sum(tf.mul(tf.reshape(x, [batch, length, -1]), shares), 1), tf.sum(shares, 1));
    });
  },

  async resnet18(tf, { config, weights, images }, device) {
    const w = await tensorsOf(tf, { ...weights, images }, device);
    function normed(convolution, norm, strides, activation) {
      const scale = tf.mul(w[`${norm}.weight`], tf.rsqrt(tf.add(w[`${norm}.running_var`], config.epsilon)));
      const filter = tf.mul(tf.transpose(w[`${convolution}.weight`], [2, 3, 1, 0]), scale);
      const bias = tf.sub(w[`${norm}.bias`], tf.mul(w[`${norm}.running_mean`], scale));
      return (x) => tf.fused.conv2d({ x, filter, strides, pad: filter.shape[0] >> 1, bias, activation });
    }
    const blocks = config.blocks.map(({ name, stride }) => {
      const first = normed(`${name}.conv1`, `${name}.bn1`, stride, "relu");
      const second = normed(`${name}.conv2`, `${name}.bn2`, 1);
      const skip = stride === 1 ? (x) => x : normed(`${name}.downsample.0`, `${name}.downsample.1`, stride);
      return (x) => tf.relu(tf.add(second(first(x)), skip(x)));
    });
    const [stem, pixels] = [normed("conv1", "bn1", 2, "relu"), tf.transpose(w.images, [0, 2, 3, 1])];
    const head = { "fc.weight": tf.transpose(w["fc.weight"]), "fc.bias": w["fc.bias"] };
    return calling(tf, () => {
      const features = blocks.reduce((x, block) => block(x), tf.maxPool(stem(pixels), 3, 2, 1));
      return linear(tf, head, "fc", tf.mean(features, [1, 2]));
    });
  },

  /** Tokens stay on the device until the last is made. */
  async generate(tf, { config, weights, prompt, tokens }, device) {
    const w = await tensorsOf(tf, { ...weights, prompt }, device);
    const [head, length] = [tf.transpose(w["transformer.wte.weight"]), prompt.shape[1]];
    const future = range(length).map((i) => range(length).map((j) => (j > i ? -1e9 : 0)));
    const causal = tf.tensor(future);
    const gelu = (x) => tf.mul(x, tf.sigmoid(tf.mul(x, tf.add(tf.mul(tf.square(x), 0.07135481627), 1.595769122))));
    function step(ids, first, past) {
      const places = tf.slice(w["transformer.wpe.weight"], first, ids.size);
      let x = tf.add(tf.gather(w["transformer.wte.weight"], ids), places);
      const cache = range(config.layers).map((layer) => {
        const name = `transformer.h.${layer}`;
        const joined = linear(tf, w, `${name}.attn.c_attn`, layerNorm(tf, w, `${name}.ln_1`, x, config.epsilon));
        const [query, ...added] = tf.split(joined, 3, -1).map((part) => splitHeads(tf, part, 1, config.heads));
        const held = past ? added.map((part, i) => tf.concat([past[layer][i], part], 2)) : added;
        x = tf.add(x, linear(tf, w, `${name}.attn.c_proj`, attention(tf, query, ...held, past ? null : causal)));
        const hidden = linear(tf, w, `${name}.mlp.c_fc`, layerNorm(tf, w, `${name}.ln_2`, x, config.epsilon));
        x = tf.add(x, linear(tf, w, `${name}.mlp.c_proj`, gelu(hidden)));
        return held;
      });
      const last = layerNorm(tf, w, "transformer.ln_f", tf.slice(x, ids.size - 1, 1), config.epsilon);
      return [tf.argMax(tf.matMul(last, head), -1), cache];
    }
    return calling(tf, () => {
      let [token, cache] = tf.tidy(() => step(tf.reshape(w.prompt, [-1]), 0));
      const made = [token];
      while (made.length < tokens) {
        const past = cache;
        [token, cache] = tf.tidy(() => step(token, length + made.length - 1, past));
        tf.dispose(past);
        made.push(token);
      }
      return tf.concat(made);
    });
  },

  async bucketize(tf, data, device) {
    const { x, edges } = await tensorsOf(tf, data, device);
    return calling(tf, () => tf.lowerBound(edges, x));
  },

  /** Two sums are quicker than `booleanMaskAsync`, which goes through the host. */
  async masked_mean(tf, data, device) {
    const { x } = await tensorsOf(tf, data, device);
    // One sum of them all would be a single workgroup's.
    const total = (terms) => tf.sum(tf.sum(tf.reshape(terms, [4096, -1]), 1));
    return calling(tf, () => {
      const isChosen = tf.cast(tf.greater(x, 0.5), "float32");
      return tf.div(total(tf.mul(tf.square(x), isChosen)), total(isChosen));
    });
  },

  /** The host reads the routing, and gives each expert its own tokens. */
  async experts(tf, data, device) {
    const { x, gate, ...stacks } = await tensorsOf(tf, data, device);
    const { w1, w2, w3 } = mapValues(stacks, (stack) => tf.unstack(tf.transpose(stack, [0, 2, 1])));
    const indices = (values) => tf.tensor1d(values, "int32");
    return async () => {
      const top = tf.tidy(() => tf.topk(tf.matMul(x, gate, false, true), 2));
      const chosen = await consumed(top.indices);
      const slots = w1.map((_, e) => range(chosen.length).filter((slot) => chosen[slot] === e));
      const places = new Int32Array(chosen.length);
      for (const [place, slot] of slots.flat().entries()) places[slot] = place;
      const y = tf.tidy(() => {
        const outputs = slots.flatMap((own, e) => {
          if (own.length === 0) return [];
          const h = tf.gather(x, indices(own.map((slot) => slot >> 1)));
          const gated = tf.matMul(h, w1[e]);
          return tf.matMul(tf.mul(tf.mul(gated, tf.sigmoid(gated)), tf.matMul(h, w3[e])), w2[e]);
        });
        const pairs = tf.reshape(tf.gather(tf.concat(outputs), indices(places)), [x.shape[0], 2, -1]);
        return tf.sum(tf.mul(pairs, tf.expandDims(tf.softmax(top.values), -1)), 1);
      });
      top.values.dispose();
      return consumed(y);
    };
  },
};

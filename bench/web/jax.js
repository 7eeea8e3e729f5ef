// The workloads in jax-js. The library is the module "@jax-js/jax", and the device one that its `init` has started.
// An operation consumes its arguments, so a value that is used again is passed as `.ref`.
//
// It has no search in sorted edges and no boolean indices. So `bucketize` is a binary search written out, the masked mean
// is two sums, and every expert sees every token.

import { mapValues, range } from "./workloads.js";

const arraysOf = ({ numpy: np }, tensors, device) =>
  mapValues(tensors, ({ shape, values }) => np.array(values, { shape, device }));

/** `fn` borrows the arrays of `inputs`. */
function jitted({ jit, tree }, fn) {
  return jit((inputs, ...others) => {
    const result = fn(inputs, ...others);
    tree.dispose(inputs);
    return result;
  });
}

function calling(jax, device, tensors, fn) {
  jax.defaultDevice(device);
  const [inputs, compiled] = [arraysOf(jax, tensors, device), jitted(jax, fn)];
  return () => compiled(jax.tree.ref(inputs)).data();
}

const layerNorm = ({ nn }, w, name, x, epsilon) =>
  nn.standardize(x, -1, { epsilon }).mul(w[`${name}.weight`].ref).add(w[`${name}.bias`].ref);

function gpt2(jax, { heads, layers, epsilon }) {
  const { numpy: np, nn } = jax;
  /** `mix(query, key, value, layer)` attends. Gives the token that follows the last of `ids`. */
  return (w, ids, positions, mix) => {
    const linear = (name, x) => np.dot(x, w[`${name}.weight`].ref).add(w[`${name}.bias`].ref);
    const [length] = ids.shape;
    let x = w["transformer.wte.weight"].ref.slice(ids).add(w["transformer.wpe.weight"].ref.slice(positions));
    for (const layer of range(layers)) {
      const name = `transformer.h.${layer}`;
      const joined = linear(`${name}.attn.c_attn`, layerNorm(jax, w, `${name}.ln_1`, x.ref, epsilon));
      const parts = np.split(joined, 3, -1).map((part) => part.reshape([length, heads, -1]));
      x = x.add(linear(`${name}.attn.c_proj`, mix(...parts, layer).reshape([length, -1])));
      const hidden = linear(`${name}.mlp.c_fc`, layerNorm(jax, w, `${name}.ln_2`, x.ref, epsilon));
      x = x.add(linear(`${name}.mlp.c_proj`, nn.gelu(hidden, { approximate: true })));
    }
    const last = layerNorm(jax, w, "transformer.ln_f", x.slice([length - 1, length]), epsilon);
    return np.argmax(np.dot(last, w["transformer.wte.weight"].ref.transpose()), -1);
  };
}

export const rows = {
  matmul: async (jax, data, device) => calling(jax, device, data, ({ a, b }) => jax.numpy.matmul(a.ref, b.ref)),

  async minilm(jax, { config, weights, ids, mask }, device) {
    const [{ numpy: np, nn }, [batch, length]] = [jax, ids.shape];
    return calling(jax, device, { ...weights, ids, mask }, (w) => {
      const linear = (name, x) => np.dot(x, w[`${name}.weight`].ref.transpose()).add(w[`${name}.bias`].ref);
      const norm = (name, x) => layerNorm(jax, w, `${name}.LayerNorm`, x, config.epsilon);
      const table = (kind) => w[`embeddings.${kind}_embeddings.weight`].ref;
      const embedded = table("word").slice(w.ids.ref).add(table("token_type").slice(0));
      let x = norm("embeddings", embedded.add(table("position").slice([0, length])));
      for (const layer of range(config.layers)) {
        const name = `encoder.layer.${layer}`;
        const parts = ["query", "key", "value"].map((part) =>
          linear(`${name}.attention.self.${part}`, x.ref).reshape([batch, length, config.heads, -1]),
        );
        const isReal = w.mask.ref.greater(0).reshape([batch, 1, 1, length]);
        const mixed = nn.dotProductAttention(...parts, { mask: isReal }).reshape([batch, length, -1]);
        x = norm(`${name}.attention.output`, x.add(linear(`${name}.attention.output.dense`, mixed)));
        const hidden = nn.gelu(linear(`${name}.intermediate.dense`, x.ref), { approximate: false });
        x = norm(`${name}.output`, x.add(linear(`${name}.output.dense`, hidden)));
      }
      const shares = w.mask.ref.astype(np.float32).reshape([batch, length, 1]);
      return x.mul(shares.ref).sum(1).div(shares.sum(1));
    });
  },

  async resnet18(jax, { config, weights, images }, device) {
    const { numpy: np, nn, lax } = jax;
    const both = (size) => [size, size];
    return calling(jax, device, { ...weights, images }, (w) => {
      function normed(x, convolution, norm, stride = 1) {
        const [weight, part] = [w[`${convolution}.weight`].ref, (name) => w[`${norm}.${name}`].ref.reshape([-1, 1, 1])];
        const sums = lax.convGeneralDilated(x, weight, both(stride), both(both(weight.shape[2] >> 1)));
        const scale = part("weight").div(np.sqrt(part("running_var").add(config.epsilon)));
        return sums.sub(part("running_mean")).mul(scale).add(part("bias"));
      }
      function block(x, { name, stride }) {
        const inner = nn.relu(normed(x.ref, `${name}.conv1`, `${name}.bn1`, stride));
        const skip = stride === 1 ? x : normed(x, `${name}.downsample.0`, `${name}.downsample.1`, stride);
        return nn.relu(normed(inner, `${name}.conv2`, `${name}.bn2`).add(skip));
      }
      // After a ReLU, zeros pad as well as -Infinity does.
      const padded = np.pad(nn.relu(normed(w.images.ref, "conv1", "bn1", 2)), [...both(both(0)), ...both(both(1))]);
      const features = config.blocks.reduce(block, lax.reduceWindow(padded, np.max, both(3), both(2))).mean([2, 3]);
      return np.dot(features, w["fc.weight"].ref.transpose()).add(w["fc.bias"].ref);
    });
  },

  /** The cache has its full length from the start, so that one program serves every step. Tokens stay on the device. */
  async generate(jax, { config, weights, prompt, tokens }, device) {
    jax.defaultDevice(device);
    const [{ numpy: np, nn, tree }, next, length] = [jax, gpt2(jax, config), prompt.shape[1]];
    const inputs = arraysOf(jax, { ...weights, prompt }, device);
    const prefill = jitted(jax, (w) => {
      const cache = [];
      const token = next(w, w.prompt.ref.slice(0), np.arange(length), (query, key, value) => {
        cache.push([key, value].map((part) => np.pad(part.ref, { 0: [0, tokens] })));
        return nn.dotProductAttention(query, key, value, { isCausal: true });
      });
      return [token, np.full([1], length, { dtype: np.int32 }), cache];
    });
    const step = jitted(jax, (w, [last, position, cache]) => {
      const slots = () => np.arange(length + tokens);
      const token = next(w, last, position.ref, (query, key, value, layer) => {
        const isNew = () => slots().equal(position.ref).reshape([-1, 1, 1]);
        cache[layer] = [key, value].map((part, i) => np.where(isNew(), part, cache[layer][i]));
        return nn.dotProductAttention(query, ...tree.ref(cache[layer]), { mask: slots().lessEqual(position.ref) });
      });
      return [token, position.add(1), cache];
    });
    return () => {
      let state = prefill(tree.ref(inputs));
      const made = [state[0].ref];
      while (made.length < tokens) {
        state = step(tree.ref(inputs), state);
        made.push(state[0].ref);
      }
      tree.dispose(state);
      return Promise.all(made.map((token) => token.data())).then((all) => Int32Array.from(all, ([token]) => token));
    };
  },

  async bucketize(jax, data, device) {
    const [np, [count]] = [jax.numpy, data.edges.shape];
    return calling(jax, device, data, ({ x, edges }) => {
      let less = np.zeros(x.shape, { dtype: np.int32 });
      for (let step = 2 ** Math.floor(Math.log2(count)); step >= 1; step /= 2) {
        const more = np.minimum(less.ref.add(step), count);
        less = np.where(edges.ref.slice(more.ref.sub(1)).less(x.ref), more, less);
      }
      return less;
    });
  },

  async masked_mean(jax, data, device) {
    const np = jax.numpy;
    // One sum of them all would be a single thread's.
    const total = (x) => x.reshape([256, 256, -1]).sum(2).sum(1).sum();
    return calling(jax, device, data, ({ x }) => {
      const isChosen = () => x.ref.greater(0.5);
      return total(np.where(isChosen(), np.square(x.ref), 0)).div(total(isChosen().astype(np.float32)));
    });
  },

  async experts(jax, data, device) {
    const [{ numpy: np, nn, lax }, [count]] = [jax, data.gate.shape];
    return calling(jax, device, data, ({ x, gate, w1, w2, w3 }) => {
      const linear = (input, weight) => np.dot(input, weight.transpose());
      const [scores, chosen] = lax.topK(linear(x.ref, gate.ref), 2);
      const shares = nn
        .oneHot(chosen, count)
        .mul(np.expandDims(nn.softmax(scores, -1), -1))
        .sum(1);
      const outputs = range(count).map((e) => {
        const hidden = nn.silu(linear(x.ref, w1.ref.slice(e))).mul(linear(x.ref, w3.ref.slice(e)));
        return linear(hidden, w2.ref.slice(e)).mul(shares.ref.slice([], [e, e + 1]));
      });
      shares.dispose();
      return outputs.reduce((sum, each) => sum.add(each));
    });
  },
};

// The workloads in fulmen. The library is `{ torch, models }`: the modules "fulmen" and "fulmen/models".

import { mapValues } from "./workloads.js";

const tensorsOf = (torch, tensors, device) =>
  mapValues(tensors, ({ shape, values }) => torch.tensor(values, { shape, device }));

async function consumed(result) {
  const values = await result.dataAsync();
  result.dispose();
  return values;
}

function calling(torch, fn, ...inputs) {
  const jitted = torch.jit(fn);
  return () => consumed(jitted(...inputs));
}

function modelOf(torch, kind, modelType, { config, weights }, device) {
  const sizes = {
    vocabSize: config.vocabulary,
    maxPositionEmbeddings: config.positions,
    hiddenSize: config.width,
    intermediateSize: config.hidden,
    numAttentionHeads: config.heads,
    numHiddenLayers: config.layers,
  };
  const model = kind.fromConfig({ modelType, ...sizes }, { device });
  model.loadStateDict(tensorsOf(torch, weights, device), { strict: false });
  return model.eval().requiresGrad_(false);
}

export const rows = {
  async matmul({ torch }, data, device) {
    const { a, b } = tensorsOf(torch, data, device);
    return calling(torch, (a, b) => a.matmul(b), a, b);
  },

  async minilm({ torch, models }, data, device) {
    const model = modelOf(torch, models.AutoModel, "bert", data, device);
    const { ids, mask } = tensorsOf(torch, { ids: data.ids, mask: data.mask }, device);
    const embed = (ids, mask) =>
      model.forward(ids, { attentionMask: mask }).mul(mask.unsqueeze(-1)).sum(1).div(mask.sum(1, true));
    return calling(torch, embed, ids.long(), mask.long());
  },

  async resnet18({ torch }, { config, weights, images }, device) {
    const [F, w] = [torch.nn.functional, tensorsOf(torch, { ...weights, images }, device)];
    function normed(x, convolution, norm, stride = 1) {
      const weight = w[`${convolution}.weight`];
      const statistics = ["running_mean", "running_var", "weight", "bias"].map((part) => w[`${norm}.${part}`]);
      return F.batchNorm(F.conv2d(x, weight, null, stride, weight.shape[2] >> 1), ...statistics);
    }
    function block(x, { name, stride }) {
      const inner = normed(x, `${name}.conv1`, `${name}.bn1`, stride).relu();
      const skip = stride === 1 ? x : normed(x, `${name}.downsample.0`, `${name}.downsample.1`, stride);
      return normed(inner, `${name}.conv2`, `${name}.bn2`).add(skip).relu();
    }
    function classify(x) {
      const stem = F.maxPool2d(normed(x, "conv1", "bn1", 2).relu(), 3, 2, 1);
      return F.linear(config.blocks.reduce(block, stem).mean([2, 3]), w["fc.weight"], w["fc.bias"]);
    }
    return calling(torch, classify, w.images);
  },

  async generate({ torch, models }, data, device) {
    const model = modelOf(torch, models.AutoModelForCausalLM, "gpt2", data, device);
    const prompt = tensorsOf(torch, { prompt: data.prompt }, device).prompt.long();
    return async () => {
      const text = await consumed(model.generate(prompt, { maxNewTokens: data.tokens }));
      return Int32Array.from(text.slice(-data.tokens), Number);
    };
  },

  async bucketize({ torch }, data, device) {
    const { x, edges } = tensorsOf(torch, data, device);
    return calling(torch, (x, edges) => torch.bucketize(x, edges, { outInt32: true }), x, edges);
  },

  async masked_mean({ torch }, data, device) {
    return calling(torch, (x) => x.index(x.gt(0.5)).square().mean(), tensorsOf(torch, data, device).x);
  },

  async experts({ torch }, data, device) {
    const F = torch.nn.functional;
    function layer({ x, gate, w1, w2, w3 }) {
      const [scores, chosen] = torch.topk(F.linear(x, gate), 2);
      const [shares, y] = [scores.softmax(1), torch.zerosLike(x)];
      for (let e = 0; e < gate.shape[0]; e++) {
        const [token, slot] = torch.where(chosen.eq(e));
        const h = x.index(token);
        const out = F.linear(F.silu(F.linear(h, w1.index(e))).mul(F.linear(h, w3.index(e))), w2.index(e));
        y.indexPut_([token], y.index(token).add(shares.index(token, slot, null).mul(out)));
      }
      return y;
    }
    return calling(torch, layer, tensorsOf(torch, data, device));
  },
};

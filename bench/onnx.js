// ONNX Runtime's side of published.js: onnx.js FOLDER FUNCTION MODEL INPUT
// The folder has what export-onnx.py wrote, and `onnxruntime-node` installed. The tokenizers are fulmen's.

import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { Tokenizer } from "fulmen/models";
import { steadyTime } from "./steady.js";

const [folder, peer, name, given] = process.argv.slice(2);
const { InferenceSession, Tensor } = createRequire(resolve(folder, "package.json"))("onnxruntime-node");

/** A function from the model's inputs to its outputs, both in order. */
async function open(file) {
  const session = await InferenceSession.create(join(folder, file), { intraOpNumThreads: availableParallelism() });
  return async (...inputs) => {
    const outputs = await session.run(Object.fromEntries(session.inputNames.map((key, i) => [key, inputs[i]])));
    return session.outputNames.map((key) => outputs[key]);
  };
}

const integers = (tensor) => new Tensor("int64", tensor.long().data(), [...tensor.shape]);

const LOADERS = {
  async generating({ prompt, tokens }) {
    const [tokenizer, step] = [await Tokenizer.fromPretrained(name), await open("gpt2.onnx")];
    const empty = Array.from({ length: 24 }, () => new Tensor("float32", new Float32Array(), [1, 12, 0, 64]));
    return async () => {
      const made = [];
      let state = [integers(tokenizer.encodeBatch([prompt]).ids), ...empty];
      while (made.length < tokens) {
        state = await step(...state);
        made.push(state[0].data[0]);
      }
      return made;
    };
  },
  async embedding({ texts }) {
    const [tokenizer, embed] = [await Tokenizer.fromPretrained(name), await open("minilm.onnx")];
    return () => {
      const { ids, attentionMask } = tokenizer.encodeBatch(texts, { paddingSide: "right" });
      return embed(integers(ids), integers(attentionMask));
    };
  },
  async classifying() {
    const classify = await open("resnet.onnx");
    const pixels = Float32Array.from({ length: 3 * 224 * 224 }, (_, i) => Math.sin(i));
    return () => classify(new Tensor("float32", pixels, [1, 3, 224, 224]));
  },
};

const call = await LOADERS[peer](JSON.parse(given));
console.log(JSON.stringify({ steady: await steadyTime(call) }));

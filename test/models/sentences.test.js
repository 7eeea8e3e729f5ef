import assert from "node:assert/strict";
import { copyFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { SentenceTransformer } from "../../dist/models/index.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, counted, f32, ramp, range } from "../support/tensors.js";
import { ENCODERS, ids, modelOf, writeJson } from "./cases.js";

const TEXTS = ["To be", "To be, or not to be", "O"];
const encoder = modelOf({ ...ENCODERS.bert, vocabSize: 512, numHiddenLayers: 1 });
const modules = (...types) =>
  types.map((type, i) => ({ type: `sentence_transformers.models.${type}`, path: i === 0 ? "" : `${i}_${type}` }));
const MEAN = { "modules.json": modules("Transformer", "Pooling"), "1_Pooling/config.json": {} };

async function folderWith(t, files) {
  const folder = scratch(t);
  await encoder.savePretrained(folder);
  copyFileSync(new URL("../../examples/mixtral-small/tokenizer.json", import.meta.url), join(folder, "tokenizer.json"));
  for (const [name, value] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    if (name.endsWith(".json")) writeJson(folder, name, value);
    else await torch.saveSafetensors(value, join(folder, name));
  }
  return folder;
}

const loadedWith = async (t, files, options) => SentenceTransformer.fromPretrained(await folderWith(t, files), options);

/** The hidden states of one text, without padding. */
const statesOf = (model, text, maxLength) =>
  encoder.forward(ids(model.tokenizer.encode(text, { maxLength }))).tolist()[0];

const weighted = (states, weightAt, divisor) =>
  range(16, (i) => states.reduce((sum, state, place) => sum + state[i] * weightAt(place), 0) / divisor);
const mean = (states) => weighted(states, () => 1, states.length);

test("each pooling mode takes a text's own tokens, whatever its batch, in one program", async (t) => {
  const pooling_mode = ["lasttoken", "weightedmean", "mean_sqrt_len_tokens", "mean", "max", "cls"];
  const model = await loadedWith(t, { ...MEAN, "1_Pooling/config.json": { pooling_mode } });
  const expected = TEXTS.map((text) => {
    const states = statesOf(model, text);
    const { length } = states;
    return [
      states.at(-1),
      weighted(states, (place) => place + 1, (length * (length + 1)) / 2),
      weighted(states, () => 1, Math.sqrt(length)),
      mean(states),
      range(16, (i) => Math.max(...states.map((state) => state[i]))),
      states[0],
    ].flat();
  });
  const { result, compiles } = counted(() => [model.encode(TEXTS, { batchSize: 2 }), model.encode(TEXTS[1])]);
  assertTensors(result, [f32(expected), f32(expected[1])], 1e-4);
  assert.equal(compiles, 1);
  assert.deepEqual(model.encode([]).shape, [0, 96]);
});

test("an older folder's flags, length, case, dense layer and normalization are followed", async (t) => {
  const [weight, bias] = [ramp(5, 16), ramp(5)];
  const model = await loadedWith(t, {
    "modules.json": modules("Transformer", "Pooling", "Dense", "Normalize"),
    "sentence_bert_config.json": { max_seq_length: 3, do_lower_case: true },
    "1_Pooling/config.json": { pooling_mode_cls_token: true, pooling_mode_mean_tokens: false },
    "2_Dense/config.json": {
      in_features: 16,
      out_features: 5,
      activation_function: "torch.nn.modules.activation.Tanh",
    },
    "2_Dense/model.safetensors": { "linear.weight": weight, "linear.bias": bias },
  });
  const first = torch.tensor(TEXTS.map((text) => statesOf(model, text.toLowerCase(), 3)[0]));
  const dense = first.matmul(weight.T).add(bias).tanh();
  assertTensors(model.encode(TEXTS), dense.div(dense.square().sum(1, true).sqrt()), 1e-4);

  const { ids, attentionMask } = model.tokenizer.encodeBatch(TEXTS);
  model.forward(ids, { attentionMask }).sum().backward();
  assert.ok(model.transformer.inputEmbedding.weight.grad.abs().sum().item() > 0);
});

test("a prompt goes before each text, and may be left out of the pooling", async (t) => {
  const model = await loadedWith(t, {
    ...MEAN,
    "1_Pooling/config.json": { include_prompt: false },
    "config_sentence_transformers.json": { prompts: { query: "Who:\n", none: "" }, default_prompt_name: "query" },
  });
  const skipped = model.tokenizer.encode("Who:\n").length;
  assertTensors(model.encode("To be"), f32(mean(statesOf(model, "Who:\nTo be").slice(skipped))), 1e-4);
  assertTensors(model.encode("To be", { promptName: "none" }), f32(mean(statesOf(model, "To be"))), 1e-4);
  assert.throws(() => model.encode("To be", { promptName: "passage" }), /promptName must be one of "query", "none"/);
});

test("a folder that names no pooling, or a module that is not built, is refused", async (t) => {
  await assert.rejects(loadedWith(t, {}), /no modules\.json, so give the option pooling/);
  assert.equal((await loadedWith(t, {}, { pooling: ["cls", "mean"] })).dimension, 32);
  const faults = [
    [{ "modules.json": modules("Transformer", "Pooling", "LSTM") }, /\[2\]\.type must be the Dense or Normalize/],
    [{ "modules.json": {} }, /must list a Transformer and a Pooling/],
    [{ "1_Pooling/config.json": { pooling_mode: "median" } }, /pooling_mode must be/],
    [{ "sentence_bert_config.json": { transformer_task: "fill-mask" } }, /transformer_task/],
  ];
  for (const [files, message] of faults) await assert.rejects(loadedWith(t, { ...MEAN, ...files }), message);
});

// Folders as they have been published over the years, and as they are saved.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { AutoModel, AutoModelForCausalLM } from "../../dist/models/index.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, range } from "../support/tensors.js";
import { BATCH, DECODERS, ENCODERS, ids, LLAMA, modelOf, readJson, writeJson } from "./cases.js";

const MOE = DECODERS["qwen3_moe with a dense layer"];
const GPT2 = DECODERS["gpt2 with a scale for each layer"];

/** A saved `model`, with `fields` changed in its config, and `edit` applied to its weights. */
async function saved(t, model, fields = {}, edit = undefined) {
  const folder = scratch(t);
  await model.savePretrained(folder);
  writeJson(folder, "config.json", { ...readJson(folder, "config.json"), ...fields });
  if (edit) await torch.saveSafetensors(edit(await torch.loadSafetensors(folder)), join(folder, "model.safetensors"));
  return folder;
}

const renamed = (weights, rename) => Object.fromEntries(Object.entries(weights).map(([name, x]) => [rename(name), x]));

function assertSameWeights(actual, expected) {
  assert.deepEqual(Object.keys(actual.namedParameters()), Object.keys(expected.namedParameters()));
  assertTensors(actual.parameters(), expected.parameters(), 0);
}

test("old names, prefixes, buffers and other heads load", async (t) => {
  const bert = modelOf(ENCODERS.bert);
  const old = (name) => `bert.${name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")}`;
  const extras = { "bert.embeddings.position_ids": torch.arange(32), "cls.predictions.bias": torch.zeros(29) };
  const withHead = await saved(t, bert, {}, (weights) => ({ ...renamed(weights, old), ...extras }));
  assertSameWeights(await AutoModel.fromPretrained(withHead), bert);

  const gpt2 = modelOf(GPT2);
  const bare = await saved(t, gpt2, {}, (weights) => ({
    ...renamed(weights, (name) => name.replace("transformer.", "")),
    "h.0.attn.bias": torch.ones(1, 1, 32, 32),
  }));
  assertSameWeights(await AutoModelForCausalLM.fromPretrained(bare), gpt2);
  const llama = modelOf(LLAMA);
  assertSameWeights(await AutoModel.fromPretrained(await saved(t, llama)), llama.model);
});

test("weights are cast as they load, and an encoder may lack its pooler", async (t) => {
  const bert = modelOf(ENCODERS.bert);
  bert.pooler = null;
  const loaded = await AutoModel.fromPretrained(await saved(t, bert), { dtype: "bfloat16" });
  assertSameWeights(loaded, bert.bfloat16());
});

test("fused experts keep their names, and give the same logits and gradients", async (t) => {
  const [model, block] = [modelOf(MOE), "model.layers.1.mlp.experts"];
  const stacked = (of, part) => torch.stack(range(3, (e) => of[`${block}.${e}.${part}.weight`]));
  const fuse = (of) => ({
    ...Object.fromEntries(Object.entries(of).filter(([name]) => !name.startsWith(block))),
    [`${block}.gate_up_proj`]: torch.cat([stacked(of, "gate_proj"), stacked(of, "up_proj")], 1),
    [`${block}.down_proj`]: stacked(of, "down_proj"),
  });
  const fused = await AutoModelForCausalLM.fromPretrained(await saved(t, model, {}, fuse));
  const [got, want] = [fused, model].map((each) => {
    const logits = torch.jit(() => each.forward(ids(...BATCH.ids)))();
    logits.sin().sum().backward();
    const entries = Object.entries(each.namedParameters()).map(([name, { grad }]) => [name, grad]);
    return { logits, ...Object.fromEntries(entries) };
  });
  for (const [name, expected] of Object.entries(fuse(want))) assertTensors(got[name], expected, 1e-4);
});

test("old and new field names mean the same, and rope_scaling replaces rope_parameters whole", async (t) => {
  const configOf = async (config, fields) =>
    (await AutoModel.fromPretrained(await saved(t, modelOf(config), fields))).config;
  const rope = async (fields) => {
    const { ropeTheta, ropeScaling } = await configOf(LLAMA, { rope_theta: undefined, ...fields });
    return [ropeTheta, ropeScaling?.factor];
  };
  const parameters = { rope_type: "linear", factor: 2, rope_theta: 9 };
  assert.deepEqual(await rope({ rope_parameters: parameters, rope_theta: 7, rope_scaling: null }), [9, 2]);
  assert.deepEqual(await rope({ rope_parameters: parameters, rope_scaling: { type: "linear", factor: 3 } }), [1e4, 3]);
  assert.equal((await configOf(MOE, { num_experts: undefined, num_local_experts: 3 })).numLocalExperts, 3);
  assert.equal((await configOf(GPT2, { n_embd: undefined, hidden_size: 16 })).hiddenSize, 16);
  assert.equal((await configOf(MOE, { sliding_window: 0, use_sliding_window: false })).slidingWindow, null);
});

test("what can't be honoured, or does not fit the weights, is refused by field name", async (t) => {
  const faults = [
    [LLAMA, { model_type: "t5" }, /model_type must be one of .*, but is "t5"/],
    [LLAMA, { model_type: undefined }, /model_type must be/],
    [LLAMA, { rope_scaling: { rope_type: "longrope" } }, /rope_scaling\.rope_type/],
    [LLAMA, { rope_parameters: { rope_type: "llama3", factor: 8 } }, /rope_parameters\.low_freq_factor/],
    [LLAMA, { rope_parameters: { full_attention: { rope_theta: 5 } } }, /rope_parameters\.full_attention/],
    [LLAMA, { partial_rotary_factor: 0.5 }, /partial_rotary_factor/],
    [LLAMA, { sliding_window: 4 }, /sliding_window is 4, which is not supported for llama/],
    [LLAMA, { layer_types: ["linear_attention"] }, /layer_types/],
    [LLAMA, { attention_bias: true }, /no layers\.0\.self_attn\.q_proj\.bias/],
    [LLAMA, { vocab_size: 1e12 }, /vocab_size is 1000000000000, but the weights are for 29/],
    [MOE, { num_experts: 1e9 }, /num_experts is 1000000000/],
    [MOE, { mlp_bias: true }, /mlp_bias/],
    [GPT2, { add_cross_attention: true }, /add_cross_attention/],
    [GPT2, { n_positions: 64 }, /n_positions is 64, but the weights are for 32/],
    [GPT2, { n_head: 5 }, /n_head must be a divisor of n_embd/],
    [ENCODERS.bert, { position_embedding_type: "relative_key" }, /position_embedding_type/],
    [ENCODERS.roberta, { pad_token_id: null }, /pad_token_id/],
  ];
  for (const [config, fields, message] of faults)
    await assert.rejects(AutoModel.fromPretrained(await saved(t, modelOf(config), fields)), message);
});

test("saving keeps the fields that nothing here reads, and numbers as Python needs them", async (t) => {
  const [source, target] = [await saved(t, modelOf(LLAMA), { note: "a", limit: 123456 }), scratch(t)];
  const text = (folder, name) => readFileSync(join(folder, name), "utf8");
  writeFileSync(join(source, "config.json"), text(source, "config.json").replace("123456", "[Infinity, NaN]"));
  writeJson(source, "generation_config.json", { temperature: 2, eos_token_id: 7, chat_format: "plain" });
  const model = await AutoModelForCausalLM.fromPretrained(source);
  model.generationConfig = { ...model.generationConfig, eosTokenId: [], topK: 3 };
  await model.savePretrained(target);
  assert.match(text(target, "config.json"), /"note": "a",\s+"limit": \[Infinity, NaN\]/);
  assert.match(text(target, "generation_config.json"), /"temperature": 2\.0/);
  assert.deepEqual(readJson(target, "generation_config.json"), { chat_format: "plain", temperature: 2, top_k: 3 });
});

test("saving removes the shards of an earlier save, and nothing else", async (t) => {
  const folder = scratch(t);
  const kept = ["model-1000.safetensors", "notes.txt"];
  for (const name of ["model-00001-of-00002.safetensors", "part.safetensors", ...kept])
    writeFileSync(join(folder, name), "old");
  const listed = { a: "part.safetensors", b: "notes.txt", c: "model.safetensors" };
  writeJson(folder, "model.safetensors.index.json", { weight_map: listed });
  await modelOf(LLAMA).savePretrained(folder);
  const written = ["config.json", "generation_config.json", "model.safetensors"];
  assert.deepEqual(readdirSync(folder).sort(), [...written, ...kept].sort());
});

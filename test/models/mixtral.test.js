import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { Mixtral, Tokenizer } from "../../dist/models/index.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, counted, f32, i64, range } from "../support/tensors.js";

const SMALL = new URL("../../examples/mixtral-small", import.meta.url);
const ids = (...rows) => torch.tensor(rows, { dtype: "int64" });

/** A model that differs from the usual one wherever a config lets it. */
function unusual() {
  torch.manualSeed(0);
  return new Mixtral({
    ...{ vocabSize: 23, hiddenSize: 12, intermediateSize: 10, numHiddenLayers: 2, numLocalExperts: 5 },
    ...{ numExpertsPerTok: 3, numAttentionHeads: 6, numKeyValueHeads: 2, headDim: 4, slidingWindow: 3 },
    ...{ ropeTheta: 50, tieWordEmbeddings: true, initializerRange: 0.4 },
  });
}

// What transformers 5 gave for that model.
const PROMPT = [1, 5, 22, 7];
const CONTINUATION = [3, 10, 10, 3, 7, 7, 7, 20, 1, 22, 18, 3];
const LOGITS = f32([-1.519341, 1.508686, 0.79367, -0.462737, 1.780225, 2.121946]);
const logitsOf = (model) => model.forward(ids([...PROMPT, 0, 9, 13])).index(0, -1, torch.slice(0, 6));

const model = unusual();

test("Mixtral gives the logits and tokens of transformers", () => {
  assertTensors(torch.jit(() => logitsOf(model))(), LOGITS, 1e-4);
  const { result, compiles, hostSyncs } = counted(() => model.generate(ids(PROMPT), { maxNewTokens: 12 }));
  assertTensors(result, i64([[...PROMPT, ...CONTINUATION]]));
  assert.deepEqual({ compiles, hostSyncs }, { compiles: 2, hostSyncs: 0 });
});

test("the cache grows without changing the text", () => {
  const long = model.generate(ids(PROMPT), { maxNewTokens: 270 });
  const resumed = model.generate(long.narrow(1, 0, 260), { maxNewTokens: 14 });
  assertTensors(resumed, long);
});

test("rows stop at their end tokens, and are padded until all have", () => {
  const prompts = ids(PROMPT, PROMPT.toReversed());
  const free = model.generate(prompts, { maxNewTokens: 12 }).tolist();
  const ends = [7, free[1][4]];
  const lengths = free.map((row) => row.findIndex((token, i) => i >= 4 && ends.includes(token)) + 1);
  const padded = free.map((row, r) => range(Math.max(...lengths), (i) => (i < lengths[r] ? row[i] : 2)));
  assert.deepEqual(model.generate(prompts, { maxNewTokens: 99, eosTokenId: ends, padTokenId: 2 }).tolist(), padded);
  assertTensors(model.generate(prompts, { maxNewTokens: 0 }), prompts);
});

test("sampling draws from what temperature, topK and topP leave, with no program for each value", () => {
  const prompts = ids(...range(2000, () => PROMPT));
  const logits = model.forward(ids(PROMPT)).index(0, -1).detach();
  const draw = (options) =>
    model
      .generate(prompts, { maxNewTokens: 1, ...options })
      .select(1, -1)
      .bincount(null, 23);
  assertTensors(draw({ temperature: 2 }).div(2000), logits.div(2).softmax(0), 0.04);
  const [shares, order] = logits.softmax(0).sort(0, true);
  const drawn = (options) => draw(options).index(order).gt(0).tolist().lastIndexOf(true) + 1;
  assert.equal(drawn({ topK: 3, topP: 0.9999 }), 3);
  const topP = shares.index(0).item() + 0.01;
  const { result, compiles } = counted(() => drawn({ topK: 9, topP, temperature: 0.999 }));
  assert.ok(result <= 2 && compiles === 0);
  assert.throws(() => draw({ topP: 1.5 }), /topP must be/);
});

test("a stream gives the same tokens, and ends on an end token or a signal", async () => {
  async function streamed(options, onToken) {
    const tokens = [];
    for await (const token of model.generateStream(ids(PROMPT), { maxNewTokens: 12, ...options })) {
      tokens.push(token);
      onToken?.();
    }
    return tokens;
  }
  const both = await Promise.all([streamed({}), streamed({ eosTokenId: 7 })]);
  assert.deepEqual(both, [CONTINUATION, CONTINUATION.slice(0, 5)]);
  const controller = new AbortController();
  await assert.rejects(
    streamed({ signal: controller.signal }, () => controller.abort()),
    { name: "AbortError" },
  );
});

async function saved(t) {
  const folder = scratch(t);
  await model.savePretrained(folder);
  const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
  const rewrite = (changes) => writeFileSync(join(folder, "config.json"), JSON.stringify({ ...config, ...changes }));
  return { folder, rewrite };
}

test("a folder loads in shards, and with rope_theta in either place", async (t) => {
  const { folder, rewrite } = await saved(t);
  const weights = Object.entries(await torch.loadSafetensors(folder));
  const shardOf = (i) => `model-${i % 2}.safetensors`;
  for (const shard of [0, 1])
    await torch.saveSafetensors(
      Object.fromEntries(weights.filter((_, i) => i % 2 === shard)),
      join(folder, shardOf(shard)),
    );
  const index = { weight_map: Object.fromEntries(weights.map(([name], i) => [name, shardOf(i)])) };
  writeFileSync(join(folder, "model.safetensors.index.json"), `\uFEFF${JSON.stringify(index)}`);
  rmSync(join(folder, "model.safetensors"));
  rewrite({ rope_theta: undefined, rope_parameters: { rope_theta: 50, rope_type: "default" } });
  const loaded = await Mixtral.fromPretrained(folder);
  assertTensors(torch.jit(() => logitsOf(loaded))(), LOGITS, 1e-4);
  assert.equal(loaded.lm_head.weight, loaded.model.embed_tokens.weight);
});

test("a head of its own is kept, although the config ties it", async (t) => {
  const [folder, model] = [scratch(t), await Mixtral.fromPretrained("examples/mixtral-small")];
  torch.noGrad(() => {
    model.lm_head.weight = new torch.nn.Parameter(model.lm_head.weight.neg());
  });
  await model.savePretrained(folder);
  const config = JSON.parse(readFileSync(`${folder}/config.json`, "utf8"));
  writeFileSync(`${folder}/config.json`, JSON.stringify({ ...config, tie_word_embeddings: true }));
  assertTensors((await Mixtral.fromPretrained(folder)).lm_head.weight, model.lm_head.weight);
});

test("a config that can't be honoured is refused by field name", async (t) => {
  const { folder, rewrite } = await saved(t);
  const faults = [
    [{ model_type: "llama" }, /model_type/],
    [{ hidden_act: "xielu" }, /hidden_act/],
    [{ rope_scaling: { type: "dynamic" } }, /rope_scaling\.type/],
    [{ quantization_config: {} }, /quantization_config/],
    [{ num_hidden_layers: 1e9 }, /num_hidden_layers is 1000000000, but the weights are for 2/],
    [{ num_key_value_heads: 4 }, /num_key_value_heads/],
    [{ num_experts_per_tok: 6 }, /num_experts_per_tok/],
    [{ sliding_window: "3" }, /sliding_window/],
    [{ is_causal: false }, /is_causal/],
    [{ tie_word_embeddings: false }, /no lm_head\.weight/],
  ];
  for (const [changes, message] of faults) {
    rewrite(changes);
    await assert.rejects(Mixtral.fromPretrained(folder), message);
  }
  await assert.rejects(Mixtral.fromPretrained(join(folder, "absent")), /no such folder/);
});

test("the small model continues a text, which streams in whole characters", async () => {
  const [small, tokenizer] = [
    await Mixtral.fromPretrained(SMALL, { dtype: "float32" }),
    await Tokenizer.fromPretrained(SMALL),
  ];
  const tokens = small.generate(ids(tokenizer.encode("To be, or not")), { maxNewTokens: 4 });
  assert.equal(tokenizer.decode(tokens.data()), "To be, or nothing but a");
  const pieces = [];
  for await (const piece of tokenizer.decodeStream(tokenizer.encode("né 🌩"))) pieces.push(piece);
  assert.deepEqual(pieces, ["n", "é", " ", "🌩"]);
});

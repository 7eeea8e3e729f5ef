import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { AutoModelForCausalLM } from "../../dist/models/index.js";
import { backendShare } from "../support/backend.js";
import { scratch } from "../support/folders.js";
import { counted, range } from "../support/tensors.js";
import { BATCH, DECODERS, GENERATION_CONFIGS, ids, LLAMA, modelOf, readAnswers, readJson, writeJson } from "./cases.js";

const ANSWERS = readAnswers();
const [tokens, attentionMask] = [ids(...BATCH.ids), ids(...BATCH.mask)];
const model = modelOf({ ...LLAMA, padTokenId: null });
const added = (prompt, options, from = model) => from.generate(ids(prompt), options).tolist()[0].slice(prompt.length);

async function folderWith(t, generationConfig, config = {}) {
  const folder = scratch(t);
  await modelOf(LLAMA).savePretrained(folder);
  writeJson(folder, "config.json", { ...readJson(folder, "config.json"), ...config });
  if (generationConfig) writeJson(folder, "generation_config.json", generationConfig);
  else rmSync(join(folder, "generation_config.json"));
  return folder;
}

const loadedWith = async (...args) => AutoModelForCausalLM.fromPretrained(await folderWith(...args));

for (const [name, fields] of backendShare(Object.entries(GENERATION_CONFIGS))) {
  test(`a generation_config.json with ${name} gives the tokens of transformers`, async (t) => {
    const loaded = await loadedWith(t, fields);
    assert.deepEqual(loaded.generate(tokens, { attentionMask }).tolist(), ANSWERS[name].tokens);
  });
}

test("config.json gives the settings only where there is no generation_config.json", async (t) => {
  const config = { eos_token_id: 7, max_length: 9, pad_token_id: null };
  assert.deepEqual((await loadedWith(t, {}, config)).generationConfig, {});
  assert.deepEqual((await loadedWith(t, null, config)).generationConfig, { maxLength: 9, eosTokenId: [7] });
});

test("options win over the file, whose sampling values alone draw nothing", async (t) => {
  const loaded = await loadedWith(t, { max_new_tokens: 3, temperature: 9 });
  const greedy = added([5], { maxNewTokens: 5 });
  assert.deepEqual(added([5], {}, loaded), greedy.slice(0, 3));
  assert.deepEqual(added([5], { maxLength: 6 }, loaded), greedy);
  assert.throws(() => added([5, 6], { maxLength: 2 }), /the prompt has 2 tokens, which leaves no room/);
  assert.equal(added(range(29), {}).length, 3);
});

test("a setting that is not built is refused by name, unless the settings are replaced", async (t) => {
  for (const fields of [{ num_beams: 4 }, { typical_p: 0.5 }, { bad_words_ids: [[3]] }, { top_k: 0.5 }])
    await assert.rejects(loadedWith(t, fields), new RegExp(`generation_config.json: ${Object.keys(fields)[0]} `));
  await loadedWith(t, { num_beams: 1, typical_p: 1, bad_words_ids: null, use_cache: false });
  const folder = await folderWith(t, { num_beams: 4 });
  const loaded = await AutoModelForCausalLM.fromPretrained(folder, { generationConfig: { topK: 3 } });
  assert.deepEqual(loaded.generationConfig, { topK: 3 });
  assert.throws(() => Object.assign(loaded, { generationConfig: { numBeams: 2 } }), /numBeams/);
});

test("a draw is from 50 tokens unless topK says otherwise, and always leaves the likeliest", () => {
  const wide = modelOf({ ...LLAMA, vocabSize: 60, padTokenId: null });
  const prompts = ids(...range(1500, () => [5]));
  const drawn = (options) =>
    new Set(
      wide
        .generate(prompts, { maxNewTokens: 1, temperature: 1e3, ...options })
        .select(1, 1)
        .tolist(),
    );
  assert.deepEqual([drawn({}).size, drawn({ topK: 0 }).size, drawn({ topK: 1e9 }).size], [50, 60, 60]);
  const likeliest = new Set(added([5], { maxNewTokens: 1 }, wide));
  for (const topP of [0, 1e-60]) assert.deepEqual(drawn({ topP }), likeliest);
});

test("an end token of -1 is none, and the pad token need not be in the vocabulary", () => {
  const [free, other] = [added([5], { maxNewTokens: 9 }), added([6], { maxNewTokens: 9 })];
  assert.deepEqual(added([5], { maxNewTokens: 9, eosTokenId: -1 }), free);
  const rows = model.generate(ids([5], [6]), { maxNewTokens: 9, eosTokenId: free[0], padTokenId: 99 }).tolist();
  assert.notEqual(other[0], free[0]);
  assert.deepEqual([rows[0].slice(0, 3), rows[1][1]], [[5, free[0], 99], other[0]]);
});

test("a row goes on as it does alone, wherever its padding is", () => {
  for (const name of ["mistral with a window and linear scaling", "gpt2 with a scale for each layer"]) {
    const decoder = modelOf(DECODERS[name]);
    const alone = added([4, 17], { maxNewTokens: 6 }, decoder);
    const rows = [
      [-1, -1, 4, 17],
      [4, 17, 99, 99],
      [1, 4, 17, 1],
    ];
    const attentionMask = torch.tensor(rows.map((row) => row.map((token) => token === 4 || token === 17)));
    const continued = rows.map((row) => [...row, ...alone]);
    assert.deepEqual(decoder.generate(ids(...rows), { attentionMask, maxNewTokens: 6 }).tolist(), continued);
    assert.deepEqual(added([1, 1, 4, 17], { maxNewTokens: 6 }, decoder), alone);
  }
});

test("prompts of different lengths share two programs", () => {
  const fresh = modelOf(LLAMA);
  const { compiles } = counted(() =>
    [3, 1, 8].map((length) =>
      added(
        range(length, () => 5),
        { maxNewTokens: 3 },
        fresh,
      ),
    ),
  );
  assert.equal(compiles, 2);
});

test("a long prompt does not hold all its scores because a shorter one came first", () => {
  const sizes = { hiddenSize: 2, intermediateSize: 1, numAttentionHeads: 2, numKeyValueHeads: 1, headDim: 2 };
  const decoder = modelOf({ ...LLAMA, ...sizes, padTokenId: null });
  const read = (length) => decoder.generate(torch.zeros([1, length], { dtype: "int64" }), { maxNewTokens: 1 });
  for (const length of [5, 300]) read(length);
  const before = torch.metrics().liveBytes;
  torch.resetMetrics();
  read(3000);
  assert.ok(torch.metrics().peakBytes - before < sizes.numAttentionHeads * 3000 ** 2 * 4);
});

test("with a sliding window the cache does not grow with the text", () => {
  const config = { ...LLAMA, modelType: "mistral", numKeyValueHeads: 4, headDim: 256, slidingWindow: 4 };
  const decoder = modelOf(config);
  const before = torch.metrics().liveBytes;
  torch.resetMetrics();
  const text = decoder.generate(ids([5]), { maxNewTokens: 300 });
  const bytesOfAllKeys = 300 * config.numKeyValueHeads * config.headDim * 4;
  assert.ok(torch.metrics().peakBytes - before < bytesOfAllKeys / 2);
  assert.deepEqual(added(text.tolist()[0].slice(0, 290), { maxNewTokens: 11 }, decoder), text.tolist()[0].slice(290));
});

test("a model with learnt positions refuses to pass them, but may end before", () => {
  const gpt2 = modelOf(DECODERS["gpt2 with a scale for each layer"]);
  const prompt = range(30, () => 5);
  const fitting = added(prompt, { maxNewTokens: 3 }, gpt2);
  assert.throws(() => added(prompt, { maxNewTokens: 4 }, gpt2), /has 32 positions, too few for a prompt of 30/);
  assert.deepEqual(added(prompt, { maxNewTokens: 99, eosTokenId: fitting[0] }, gpt2), fitting.slice(0, 1));
  assert.throws(() => added(prompt, { maxNewTokens: 99, eosTokenId: 99 }, gpt2), /has 32 positions/);
});

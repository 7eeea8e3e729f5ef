// Published models, by name, against the answers of transformers. It needs the hub or its cache, so `npm test` leaves it
// out: run `node test/published/models.js`, with TEST_DEVICE=cuda for a GPU.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as torch from "fulmen";
import { AutoModelForCausalLM, SentenceTransformer, Tokenizer } from "fulmen/models";
import { assertNear } from "./near.js";

const { generation, embedding } = JSON.parse(readFileSync(new URL("answers.json", import.meta.url), "utf8"));

test(`${generation.name} gives the logits and the greedy tokens of transformers`, async (t) => {
  const { name, prompts, stride, logits, tokens } = generation;
  const tokenizer = await Tokenizer.fromPretrained(name);
  const model = await AutoModelForCausalLM.fromPretrained(name, { dtype: "float32" });
  const forward = torch.jit((ids) => model.forward(ids).index(0, -1, torch.slice(null, null, stride)));
  const first = tokenizer.encodeBatch([prompts[0]]).ids;
  assertNear(t, forward(first), logits);
  assert.deepEqual(model.generate(first, { maxNewTokens: 32 }).tolist(), [tokens[0]]);
  const { ids, attentionMask } = tokenizer.encodeBatch(prompts, { paddingSide: "left" });
  assert.deepEqual(model.generate(ids, { attentionMask, maxNewTokens: 32 }).tolist(), tokens);
});

test(`${embedding.name} embeds a padded batch as sentence-transformers does`, async (t) => {
  const model = await SentenceTransformer.fromPretrained(embedding.name, { dtype: "float32" });
  assertNear(t, model.encode(embedding.texts), embedding.vectors);
});

// Published models, by name, against the answers of transformers. It needs the hub or its cache, so `npm test` leaves it
// out: run `node test/published/models.js`, with TEST_DEVICE=cuda for a GPU.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import decodeWav from "@audio/decode-wav";
import resample from "@audio/resample-sinc";
import * as torch from "fulmen";
import {
  AutoModelForCausalLM,
  SentenceTransformer,
  Tokenizer,
  WhisperFeatureExtractor,
  WhisperForConditionalGeneration,
} from "fulmen/models";
import { scratch } from "../support/folders.js";
import { node } from "../support/process.js";
import { assertNear } from "./near.js";

const { generation, embedding, transcription } = JSON.parse(
  readFileSync(new URL("answers.json", import.meta.url), "utf8"),
);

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

const [speech] = decodeWav(new Uint8Array(readFileSync(new URL("speech.wav", import.meta.url)))).channelData;

test(`${transcription.name} gives the features, the tokens and the logits of transformers`, async (t) => {
  const { name, stride, features, logits, tokens } = transcription;
  const inputFeatures = (await WhisperFeatureExtractor.fromPretrained(name)).extract(speech);
  assertNear(t, inputFeatures.index(0, torch.slice(null, null, 3), torch.slice(0, 300, 31)), features);
  const model = await WhisperForConditionalGeneration.fromPretrained(name);
  const decoderInputIds = model.generate(inputFeatures);
  assert.deepEqual(decoderInputIds.tolist(), tokens);
  const forward = torch.jit((features) =>
    model.forward(features, { decoderInputIds }).index(0, -1, torch.slice(null, null, stride)),
  );
  assertNear(
    t,
    torch.noGrad(() => forward(inputFeatures)),
    logits,
  );
});

/** A WAV file of interleaved pairs of floats. */
function stereoWav(samples, rate) {
  const words = (...values) => Buffer.from(Uint32Array.from(values).buffer);
  const format = [Buffer.from("WAVEfmt "), words(16, 3 | (2 << 16), rate, 8 * rate, 8 | (32 << 16))];
  const data = [Buffer.from("data"), words(samples.byteLength), Buffer.from(samples.buffer)];
  return Buffer.concat([Buffer.from("RIFF"), words(36 + samples.byteLength), ...format, ...data]);
}

test("the example transcribes both channels of a long recording, and cuts no word at 30 seconds", (t) => {
  const [rate, path] = [44100, join(scratch(t), "long.wav")];
  const samples = new Float32Array(2 * 35 * rate);
  for (const [i, sample] of resample(speech, { from: 16000, to: rate }).entries())
    samples[2 * i] = samples[2 * (29 * rate + i) + 1] = sample;
  writeFileSync(path, stereoWav(samples, rate));
  const { stdout, stderr } = node(["examples/transcribe.js", path], { env: { FULMEN_CPU: process.env.FULMEN_CPU } });
  assert.equal(stdout, `${transcription.text.trim()}\n`.repeat(2), stderr);
});

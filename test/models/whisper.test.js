import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import {
  AutoModel,
  WhisperForConditionalGeneration as Whisper,
  WhisperFeatureExtractor,
} from "../../dist/models/index.js";
import { backendShare } from "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, counted, f32 } from "../support/tensors.js";
import {
  BATCH,
  ids,
  RECORDINGS,
  readAnswers,
  readJson,
  saveWhisper,
  WHISPER,
  WHISPER_CALLS,
  writeJson,
} from "./cases.js";

const ANSWERS = readAnswers();
const FIRST = ANSWERS["a language to detect"];
const features = torch.tensor(FIRST.features).view([2, 6, 20]);

async function folderOf(t, generation, config) {
  const folder = scratch(t);
  await saveWhisper(folder, generation);
  writeJson(folder, "config.json", { ...readJson(folder, "config.json"), ...config });
  return folder;
}

test("log-mel features are those of transformers", async (t) => {
  const extractor = await WhisperFeatureExtractor.fromPretrained(await folderOf(t));
  assertTensors(extractor.extract(RECORDINGS, { samplingRate: 16000 }), features, 1e-3);
  const longer = torch.cat([torch.tensor(RECORDINGS[0]), torch.ones([1])]);
  assertTensors(extractor.extract(longer, { truncation: true }), features.narrow(0, 0, 1), 1e-3);
  assert.throws(() => extractor.extract(longer), /16000 samples, but got 16001; split/);
  assert.throws(() => extractor.extract(RECORDINGS, { samplingRate: 44100 }), /16000 samples a second, but got 44100/);
  assert.throws(() => extractor.extract(new Int16Array(4)), /one channel, as a Float32Array/);
});

test("a processor's file holds the extractor's settings too", async (t) => {
  const folder = scratch(t);
  writeJson(folder, "processor_config.json", { feature_extractor: { feature_size: 128 } });
  assert.equal((await WhisperFeatureExtractor.fromPretrained(folder)).config.featureSize, 128);
  writeJson(folder, "processor_config.json", { feature_extractor: { dither: 0.5 } });
  await assert.rejects(WhisperFeatureExtractor.fromPretrained(folder), /feature_extractor.dither is 0.5, which is not/);
});

test("Whisper gives the logits and gradients of transformers", async (t) => {
  const model = await Whisper.fromPretrained(await folderOf(t));
  const output = torch.jit((decoderInputIds) => model.forward(features, { decoderInputIds }))(ids(...BATCH.ids));
  assertTensors(output.index(torch.slice(), -1, torch.slice(0, 4)).flatten(), f32(FIRST.output), 1e-4);
  output.sin().sum().backward();
  assertTensors(model.model.encoder.conv1.weight.grad.index(0, 0), f32(FIRST.gradient), 1e-3);
  assert.equal(model.model.encoder.embed_positions.weight.grad, null);
});

for (const [name, [fields, options]] of backendShare(Object.entries(WHISPER_CALLS))) {
  test(`Whisper writes the tokens of transformers with ${name}, and compiles once`, async (t) => {
    const model = await Whisper.fromPretrained(await folderOf(t, fields));
    assert.deepEqual(model.generate(features, options).tolist(), ANSWERS[name].tokens);
    const swapped = features.flip([0]);
    const { result, compiles } = counted(() => model.generate(swapped, options));
    assert.deepEqual([result.tolist().reverse(), compiles], [ANSWERS[name].tokens, 0]);
  });
}

test("settings that are not built are refused by name, and replacing them keeps the languages", async (t) => {
  await assert.rejects(Whisper.fromPretrained(await folderOf(t, { num_beams: 5 })), /num_beams is 5/);
  const folder = await folderOf(t, { return_timestamps: true }, { apply_spec_augment: true });
  await assert.rejects(Whisper.fromPretrained(folder), /return_timestamps is true, which is not supported/);
  await assert.rejects(AutoModel.fromPretrained(folder), /model_type must be one of .* but is "whisper"/);
  const model = await Whisper.fromPretrained(folder, { generationConfig: {} });
  assert.throws(() => model.generate(features, { language: "elvish" }), /language must be one of en, fr, de, but is/);
  assert.throws(() => model.generate(features, { task: "sing" }), /task must be one of translate, transcribe/);
  assert.throws(() => model.generate(features.narrow(2, 0, 9)), /6 bands and 20 frames, but got/);
  assert.throws(() => model.forward(features), /decoderInputIds must be an int64 tensor/);
  assert.throws(() => model.forward(features, { decoderInputIds: ids([1]) }), /has 1 rows, but the features have 2/);
  assert.throws(() => model.train().forward(features), /apply_spec_augment is true, .* in training/);
});

test("a size that the weights contradict is named", async (t) => {
  for (const key of ["encoder_layers", "decoder_layers", "num_mel_bins", "encoder_ffn_dim", "max_source_positions"])
    await assert.rejects(Whisper.fromPretrained(await folderOf(t, {}, { [key]: 7 })), RegExp(`${key} is 7, but the`));
});

test("a new encoder's positions are sinusoids", () => {
  const angles = Array.from({ length: 8 }, (_, i) => 3 * 1e4 ** (-i / 7));
  const { weight } = Whisper.fromConfig(WHISPER).model.encoder.embed_positions;
  assertTensors(weight.index(3), f32([...angles.map(Math.sin), ...angles.map(Math.cos)]), 1e-5);
});

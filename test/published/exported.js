// Published models through torch.export, against the answers of transformers: `node exported.js FOLDER`, after export.py.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Tokenizer } from "fulmen/models";
import { assertNear } from "./near.js";
import { loadResnet, loadWhisper } from "./programs.js";

const [folder] = process.argv.slice(2);

test("microsoft/resnet-50 classifies an image", async (t) => {
  const { classify, pixels, logits, labels, answer } = await loadResnet(folder);
  const ours = classify(pixels);
  assertNear(t, ours, logits.data());
  assert.equal(JSON.parse(labels)[ours.argmax().item()], answer);
  t.diagnostic(answer);
});

test("openai/whisper-tiny transcribes speech", async (t) => {
  const { encoder, decoder, transcribe, samples, prompt, logits, answer } = await loadWhisper(folder);
  assertNear(t, decoder.forward(prompt, encoder.forward(samples)), logits.data());
  const tokenizer = await Tokenizer.fromPretrained("openai/whisper-tiny");
  assert.equal(tokenizer.decode(transcribe(samples), { skipSpecialTokens: true }), answer);
  t.diagnostic(answer);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { AutoModel, AutoModelForCausalLM } from "../../dist/models/index.js";
import { backendShare } from "../support/backend.js";
import { assertTensors, counted, f32 } from "../support/tensors.js";
import { BATCH, DECODERS, ENCODERS, ids, LLAMA, modelOf, readAnswers } from "./cases.js";

const ANSWERS = readAnswers();
const [tokens, attentionMask] = [ids(...BATCH.ids), ids(...BATCH.mask)];
const GPT2 = DECODERS["gpt2 with a scale for each layer"];

for (const [name, config] of backendShare(Object.entries({ ...DECODERS, ...ENCODERS }))) {
  test(`${name} gives the outputs, gradients and tokens of transformers`, () => {
    const [model, answers] = [modelOf(config), ANSWERS[name]];
    const forward = torch.jit((tokens, attentionMask) => model.forward(tokens, { attentionMask }));
    const { result: output, compiles } = counted(() => forward(tokens, attentionMask));
    assert.equal(compiles, 1);
    assertTensors(output.index(torch.slice(), -1, torch.slice(0, 4)).flatten(), f32(answers.output), 1e-4);
    output.index(attentionMask.bool()).sin().sum().backward();
    const gradient = model.inputEmbedding.weight.grad.index([1, 5], torch.slice(0, 3));
    assertTensors(gradient.flatten(), f32(answers.gradient), 1e-3);
    if (answers.tokens) assert.deepEqual(model.generate(tokens, { attentionMask }).tolist(), answers.tokens);
  });
}

test("a part answers to the checkpoint's name, and a compiled model follows its replacement", () => {
  const model = modelOf(GPT2);
  const names = Object.keys(model.namedParameters());
  assert.deepEqual(
    names.slice(0, 3),
    ["wte", "wpe", "h.0.attn.c_attn"].map((name) => `transformer.${name}.weight`),
  );
  const forward = torch.jit(() => model.forward(tokens));
  const before = forward();
  model.transformer.ln_f = new torch.nn.Identity();
  assert.ok(!forward().allclose(before));
  assertTensors(forward(), model.forward(tokens), 1e-4);
});

test("with positionIds, a row that is padded at its start gives what it does alone", () => {
  const model = modelOf(GPT2, AutoModel);
  const positionIds = attentionMask.cumsum(1).sub(1).clampMin(0);
  const alone = model.forward(ids(BATCH.ids[1].slice(3))).index(0);
  assertTensors(model.forward(tokens, { attentionMask, positionIds }).index(1, torch.slice(3, null)), alone, 1e-4);
});

test("an encoder tells segments apart, and has its pooler", () => {
  const model = modelOf(ENCODERS.bert);
  const second = model.forward(tokens, { tokenTypeIds: torch.onesLike(tokens) });
  const table = model.embeddings.token_type_embeddings.weight.detach();
  table.copy_(table.flip([0]));
  assertTensors(model.forward(tokens), second);
  assert.deepEqual(model.pooler.forward(second).shape, [2, 16]);
});

test("a new model starts as in transformers, and its dropout follows training", () => {
  torch.manualSeed(0);
  const model = AutoModel.fromConfig({ ...ENCODERS.bert, initializerRange: 0.5 });
  const { word_embeddings, LayerNorm } = model.embeddings;
  assert.equal(word_embeddings.weight.index(1).abs().sum().item(), 0);
  assert.ok(Math.abs(word_embeddings.weight.std().item() - 0.5) < 0.1);
  assert.deepEqual([LayerNorm.weight.mean().item(), LayerNorm.bias.abs().sum().item()], [1, 0]);
  assert.ok(!model.forward(tokens).equal(model.forward(tokens)));
  assert.ok(model.eval().forward(tokens).equal(model.forward(tokens)));
});

test("inputs and configs that don't fit are refused with their cause", () => {
  const [llama, roberta] = [modelOf(LLAMA), modelOf(ENCODERS.roberta)];
  const long = torch.zeros([1, 33], { dtype: "int64" });
  assert.throws(() => llama.forward(tokens.float()), /ids must be an int64 tensor/);
  assert.throws(() => llama.forward(tokens, { mask: attentionMask }), /no option "mask"/);
  assert.throws(() => llama.forward(tokens, { attentionMask: ids([1, 1]) }), /attentionMask has the shape \[1, 2\]/);
  assert.throws(() => roberta.forward(long), /has 30 positions, but got 33 tokens/);
  assert.throws(() => torch.jit((x) => roberta.forward(x), { dynamic: true })(long), /has 30 positions/);
  assert.throws(() => AutoModelForCausalLM.fromConfig(ENCODERS.bert), /modelType must be one of/);
  assert.throws(() => AutoModel.fromConfig({ ...LLAMA, slidingWindow: 4 }), /no option "slidingWindow"/);
  for (const config of Object.values(DECODERS)) {
    const complete = modelOf(config).config;
    assert.deepEqual(modelOf(complete).config, complete);
  }
});

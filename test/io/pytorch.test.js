import assert from "node:assert/strict";
import { copyFileSync, cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { openCheckpoint } from "../../dist/io/checkpoint.js";
import { readTensor } from "../../dist/io/elements.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, bool, f16, f32, i16, range } from "../support/tensors.js";
import { archive, call, fixture, int, latin1, le, named, storage, tensor, text, tuple, zip } from "./builders.js";

const DATA = {
  integers: [0, 255, 256, -1, -(2 ** 31), 2 ** 31, Number.MIN_SAFE_INTEGER, -(2n ** 70n)],
  floats: [0.1, -0, Infinity, NaN],
  text: ["", "\ufeffgröße 🙂", null, true],
  bytes: [Uint8Array.of(), Uint8Array.of(0, 255), Uint8Array.of(128), Uint8Array.of()],
  set: new Set([1, 2]),
  counter: { a: 2, b: 1 },
  keys: [
    new Map().set([1, 2], 3).set(null, 4),
    new Map().set(1, "a").set("1", "b"),
    JSON.parse('{ "__proto__": { "x": 1 } }'),
  ],
  torch: [[2, 3], "bfloat16", "strided"],
  devices: ["cpu", "cuda:1"],
};

for (const name of ["checkpoint.pt", "protocol-5.pt", "legacy.pt"]) {
  test(`${name} loads as PyTorch loads it`, async () => {
    const { model, optimizer, views, same, parameter, buffer, data } = await torch.load(fixture(name));
    assert.deepEqual(data, DATA);
    assert.deepEqual(Object.keys(model), ["weight", "bias"]);
    new torch.nn.Linear(2, 1).loadStateDict(model);
    assertTensors([model.bias, optimizer.state[1].momentum_buffer], [f32([0.5]), f32([1])]);
    assert.deepEqual(optimizer.param_groups[0].params, [0, 1]);
    assertTensors(buffer, bool([1, 0]));

    const [grid, turned, row, column, expanded, empty] = views;
    assert.equal(same, grid);
    grid.add_(10);
    assertTensors([turned, row], [f32([10, 13, 11, 14, 12, 15], [3, 2]), f32([13, 14, 15])]);
    assertTensors([column, expanded, empty], [f32([12, 15]), f32([11, 11]), f32([], [0, 3])]);

    assert.deepEqual([parameter.requiresGrad, model.weight.requiresGrad], [true, false]);
    model.weight.fill_(3);
    parameter.square().sum().backward();
    assertTensors(parameter.grad, f32([[6, 6]]));
  });
}

test("what PyTorch saved can be saved again", async (t) => {
  const path = join(scratch(t), "state");
  await torch.save(await torch.load(fixture("checkpoint.pt")), path);
  assert.deepEqual((await torch.load(path)).data, DATA);
});

test("big-endian files, and the pickles of Python 2 and early PyTorch, load", async () => {
  assertTensors(await torch.load(archive(tensor([2], [1]), { name: "a/byteorder", data: "big" })), i16([256, 512]));
  const part = storage(2, "Short", tuple(text("1"), int(1), int(1)));
  const weight = call("torch._utils._rebuild_tensor", part, int(0), tuple(int(1)), tuple(int(1)));
  const pairs = `]q\x01(](U\x01w${weight}e](U\x01nI-4294967296\nee`;
  const { w, n } = await torch.load(archive(call("collections.OrderedDict", pairs)));
  assertTensors([w, n], [i16([2]), -(2 ** 32)]);
});

test("a string keeps its lone surrogates, but must otherwise be UTF-8", async () => {
  assert.equal(await torch.load(archive(text("a\xed\xb2\x80\xed\x95\x9c\xed\xa0\x80"))), "a\udc80한\ud800");
  await assert.rejects(torch.load(archive(text("a\xed\xb2"))), /not in UTF-8/);
});

test("a pickle may be longer than what is read at once", async () => {
  const words = [...range(120_000, (i) => `word ${i}`), "long".repeat(400_000), "last"];
  assert.deepEqual(await torch.load(archive(`](${words.map(text).join("")}e`)), words);
});

test("any other class or function is refused by name", async () => {
  await assert.rejects(torch.load(fixture("object.pt")), /argparse\.Namespace.*weights_only/);
  for (const name of ["os.system", "builtins.eval", "torch.load", "torch.constructorStorage", "numpy.ndarray"]) {
    const [, module, last] = /(.*)\.(.*)/.exec(name);
    for (const instructions of [call(name, text("x")), `${text(module)}${text(last)}\x93`])
      await assert.rejects(torch.load(archive(instructions)), (error) => error.message.includes(name));
  }
});

test("what tensors can't hold, and files of other kinds, are refused with advice", async () => {
  const faults = [
    [archive(call("torch._utils._rebuild_sparse_tensor")), /to_dense/],
    [archive(named("torch.FloatStorage")), /torch\.FloatStorage as a value/],
    [archive("N", { name: "a/constants.pkl", data: "" }), /TorchScript/],
    [archive("N", { name: "a/archive_format", data: "pt2" }), /export\.load/],
    [fixture("stored.npz"), /loadNpz/],
    [latin1(`\x80\x02${text("a string")}.`), /plain pickle/],
    [latin1("this is some text"), /no safetensors file, nor/],
  ];
  for (const [file, cause] of faults) await assert.rejects(torch.load(file), cause);
});

test("no tensor reaches outside its storage", async () => {
  const faults = [
    [tensor([3], [1]), /only 2 elements/],
    [tensor([2], [1], 1), /only 2 elements/],
    [tensor([2], [-1], 1), /none can have/],
    [tensor([2, 1], [1]), /none can have/],
    [tensor([2 ** 40], [1], 0, storage(2 ** 40)), /4 bytes, but the pickle expects/],
    [tuple(storage(), tensor([2], [1], 0, storage(2, "Double"))), /only 0 elements/],
  ];
  for (const [instructions, cause] of faults) await assert.rejects(torch.load(archive(instructions)), cause);
});

test("a small file can't take much time or memory", { timeout: 20_000 }, async () => {
  const doubled = `]${"q\x00h\x00\x86".repeat(100)}`;
  const [left, right] = await torch.load(archive(doubled));
  assert.equal(left, right);
  const copies = `${named("__builtin__.set")}q\x00${tuple(tuple("N".repeat(50_000)))}q\x01`;
  const faults = [
    [archive(call("torch.device", doubled)), /calls torch\.device with/],
    [archive("]q\x00h\x00a"), /contains itself/],
    [archive(`N${"\x85".repeat(100_000)}`), /nests more than/],
    [archive(copies + "h\x00h\x01R".repeat(50_000)), /too much/],
    [archive(call("__builtin__.bytearray", int(2 ** 40))), /calls builtins\.bytearray/],
    [archive(`\x8e${le(8, 2 ** 40)}`), /truncated/],
    [archive(`Nr${le(4, 2 ** 32 - 2)}`), /memo skips/],
    [archive(`\x8b${le(4, 100_000)}${"\x01".repeat(100_000)}`), /integer of 100000 bytes/],
    [zip([{ name: "a/data.pkl", data: "N.", size: 2 ** 40 }]), /can't hold/],
  ];
  for (const [file, cause] of faults) await assert.rejects(torch.load(file), cause);
});

test("a folder's weights may be PyTorch's, whole or in shards, and safetensors come first", async (t) => {
  const folder = scratch(t);
  cpSync(fixture("sharded"), folder, { recursive: true });
  const progress = [];
  const { embedding, head, column } = await torch.loadSafetensors(folder, { onProgress: (now) => progress.push(now) });
  embedding.neg_();
  assertTensors([head.select(0, 1), column], [f32([-3, -4, -5]), f16([1, 4])]);
  assert.deepEqual(progress.at(-1), { loadedBytes: 36, totalBytes: 36 });
  assertTensors(await readTensor((await openCheckpoint(folder)).get("column"), "cpu"), f16([1, 4]));

  const names = async () => [...(await openCheckpoint(folder)).keys()];
  rmSync(join(folder, "pytorch_model-00002-of-00002.bin"));
  await assert.rejects(names(), /00002-of-00002.bin", but there is no such file/);
  copyFileSync(join(folder, "pytorch_model-00001-of-00002.bin"), join(folder, "pytorch_model.bin"));
  assert.deepEqual(await names(), ["embedding", "head"]);
  await torch.saveSafetensors({ column }, join(folder, "model.safetensors"));
  assert.deepEqual(await names(), ["column"]);
});

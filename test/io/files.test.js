import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, f32, i16 } from "../support/tensors.js";

const DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split(" ");
const SEEDED = { seed: 1, numRuns: 40 };

function safetensors(header, ...data) {
  const text = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer), text, Buffer.from(data)]);
}

const npy = (header, ...data) =>
  Buffer.concat([
    Buffer.from("\x93NUMPY\x01\x00", "latin1"),
    Buffer.from([header.length, 0]),
    Buffer.from(header),
    Buffer.from(data),
  ]);

const anyTensor = fc
  .record({ dtype: fc.constantFrom(...DTYPES), shape: fc.array(fc.nat(3), { maxLength: 3 }), seed: fc.nat() })
  .map(({ dtype, shape, seed }) => {
    const values = Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => (seed + 7 * i) % 5);
    return torch.tensor(dtype === "bool" ? values.map(Boolean) : values, { dtype }).view(shape);
  });

test("any tensors, under any names, come back from both formats", async (t) => {
  const path = join(scratch(t), "größe");
  const names = fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("__proto__", "0", '"'));
  await fc.assert(
    fc.asyncProperty(names, anyTensor, anyTensor, async (name, a, b) => {
      await torch.saveSafetensors({ [name]: a, "the other": b }, path);
      const loaded = new Map(Object.entries(await torch.loadSafetensors(path)));
      assertTensors([loaded.get(name), loaded.get("the other")], [a, b], 0);
      if (a.dtype === "bfloat16") return assert.rejects(torch.saveNpy(a, path), /bfloat16/);
      await torch.saveNpy(a, path);
      assertTensors(await torch.loadNpy(path), a, 0);
    }),
    SEEDED,
  );
});

test("a file that is cut short or has a byte changed loads, or is refused with a cause", async (t) => {
  const path = join(scratch(t), "file");
  const x = torch.arange(6).view(2, 3);
  const formats = [
    [() => torch.save({ x, y: [x.float(), x.T, 1n] }, path), torch.load],
    [() => torch.saveNpy(x, path), torch.loadNpy],
  ];
  for (const [save, load] of formats) {
    await save();
    const whole = readFileSync(path);
    const position = fc.nat(whole.length - 1);
    const refusal = /^load(Npy)?: (?!.*(Cannot read|Invalid|out of bounds))/;
    await fc.assert(
      fc.asyncProperty(position, position, fc.nat(255), async (cut, at, byte) => {
        await assert.rejects(load(whole.subarray(0, cut)), (error) => refusal.test(error.message));
        const changed = Uint8Array.from(whole).with(at, byte);
        await load(changed).catch((error) => assert.match(error.message, refusal));
      }),
      { ...SEEDED, numRuns: 1000 },
    );
  }
});

test("npy files load in Fortran's order and big-endian", async () => {
  const file = npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }\n", 0, 1, 0, 2, 1, 0, 255, 255);
  assertTensors(await torch.loadNpy(file), i16([1, 256, 2, -1], [2, 2]));
});

test("what is no file of its format is refused with its cause", async () => {
  const entry = (shape, end) => ({ x: { dtype: "U8", shape, data_offsets: [0, end] } });
  const faults = [
    [Buffer.from("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"), /Git LFS pointer/],
    [Buffer.from("<!DOCTYPE html><title>404</title>"), /web page/],
    [Buffer.alloc(0), /empty/],
    [Buffer.alloc(16, 255), /no safetensors file/],
    [safetensors(entry([4], 4), 1, 2), /truncated/],
    [safetensors(entry([2 ** 40, 2 ** 40], 1), 1), /shape/],
    [safetensors({ x: { dtype: "F4", shape: [2], data_offsets: [0, 1] } }, 1), /F4/],
  ];
  for (const [bytes, cause] of faults) await assert.rejects(torch.loadSafetensors(bytes), cause);
  await assert.rejects(torch.loadNpy(npy("{'descr': '|O', 'fortran_order': False, 'shape': (), }\n")), /\|O/);
  await assert.rejects(torch.loadNpy("absent.npy"), /absent.npy: there is no such file/);
});

test("a save has the values of the moment of the call, and one that fails leaves the old file", async (t) => {
  const folder = scratch(t);
  const [path, x] = [join(folder, "x"), torch.ones([2])];
  const saving = torch.saveSafetensors({ x }, path);
  x.zero_();
  await saving;
  await assert.rejects(torch.save({ x, model: new torch.nn.ReLU() }, path), /model is .*stateDict/);
  await assert.rejects(torch.saveNpy(x, join(folder, "absent", "x")), /folder does not exist/);
  assertTensors((await torch.load(path)).x, f32([1, 1]));
  assert.deepEqual(readdirSync(folder), ["x"]);
});

test("version 1 of torch.save's format is read as it was released", async () => {
  const tree = [
    "object",
    [
      ["w", ["tensor", "0:w"]],
      ["rest", ["array", [1.5, "a", null, ["number", "NaN"], ["bigint", "7"], ["undefined"]]]],
    ],
  ];
  const header = (version) => ({
    __metadata__: { format: "pt", fulmen: JSON.stringify({ version, tree }) },
    "0:w": { dtype: "I16", shape: [1], data_offsets: [0, 2] },
  });
  const { w, rest } = await torch.load(safetensors(header(1), 3, 0));
  assert.deepEqual([w.tolist(), rest], [[3], [1.5, "a", null, NaN, 7n, undefined]]);
  await assert.rejects(torch.load(safetensors(header(3), 3, 0)), /version 3/);
});

test("version 2 of torch.save's format is written and read as documented", async (t) => {
  const tree = [
    "array",
    [
      ["tensor", "0:0"],
      ["tensor", "1:1"],
      ["map", [[1, ["set", [["bytes", "/w=="]]]]]],
    ],
  ];
  const views = { "1:1": { base: "0:0", shape: [], strides: [], offset: 1 } };
  const header = {
    __metadata__: { format: "pt", fulmen: JSON.stringify({ version: 2, tree, views }) },
    "0:0": { dtype: "I16", shape: [2], data_offsets: [0, 4] },
  };
  const loaded = await torch.load(safetensors(header, 3, 0, 4, 0));
  assert.deepEqual([loaded[1].item(), loaded[2]], [4, new Map([[1, new Set([Uint8Array.of(255)])]])]);
  const path = join(scratch(t), "state");
  await torch.save(loaded, path);
  assert.deepEqual(JSON.parse(readFileSync(path).subarray(8, -4)), header);
});

test("of two saves to one path, the later stays", async (t) => {
  const path = `${scratch(t)}/x.npy`;
  await Promise.all([torch.saveNpy(torch.ones([3e6]), path), torch.saveNpy(torch.ones([2]), path)]);
  assert.deepEqual((await torch.loadNpy(path)).shape, [2]);
});

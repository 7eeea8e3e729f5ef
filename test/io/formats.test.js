import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, bool, f32, i8, i32, i64 } from "../support/tensors.js";
import { fixture, latin1, le, zip } from "./builders.js";

const npy = (descr, length, data) => {
  const header = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${length},), }\n`;
  return `\x93NUMPY\x01\x00${le(2, header.length)}${header}${data}`;
};

test("every 8-bit float loads as the value that PyTorch gives it", async () => {
  const [pickled, safe] = [await torch.load(fixture("types.pt")), await torch.load(fixture("types.safetensors"))];
  const assertWidened = (tensors, name) => {
    assert.equal(tensors[name].dtype, "bfloat16");
    assert.deepEqual([...tensors[name].data()], [...pickled[`${name} widened`].data()], name);
  };
  for (const name of ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]) assertWidened(pickled, name);
  for (const name of ["e4m3fn", "e5m2"]) assertWidened(safe, name);
});

test("unsigned integers load as wider signed ones, or are refused", async () => {
  for (const file of ["types.pt", "types.safetensors"]) {
    const { uint16, uint32, uint64 } = await torch.load(fixture(file));
    assertTensors([uint16, uint32, uint64], [i32([1, 65535]), i64([1n, 2n ** 32n - 1n]), i64([1n, 2n ** 63n - 1n])]);
  }
  await assert.rejects(torch.loadNpy(latin1(npy("<u8", 1, le(8, 2n ** 63n)))), /9223372036854775808.*too large/);
});

test("npz files load, stored or deflated", async () => {
  for (const file of ["stored.npz", "deflated.npz"]) {
    const arrays = await torch.loadNpz(fixture(file));
    assert.deepEqual(Object.keys(arrays), ["fortran", "größe/big", "empty", "arr_0"]);
    const expected = [f32([0, 1, 2, 3, 4, 5], [2, 3]), i64([1n, 2n ** 32n - 1n]), bool([], [0, 2]), i8(-7)];
    assertTensors(Object.values(arrays), expected);
  }
  assert.deepEqual(await torch.loadNpz(latin1(`PK\x05\x06${"\0".repeat(18)}`)), {});
});

test("a deflated array of many chunks loads, unless it has another size than it claims", async () => {
  const values = Int32Array.from({ length: 100_000 }, (_, i) => Math.imul(i, 0x9e3779b1));
  const data = npy("<i4", values.length, Buffer.from(values.buffer).toString("latin1"));
  const load = (stored) => torch.loadNpz(zip([{ name: "__proto__.npy", data: stored, size: data.length }]));
  assert.deepEqual(Object.values(await load(data))[0].data(), values);
  for (const wrong of [data.slice(0, -1), `${data}x`]) await assert.rejects(load(wrong), /truncated or damaged/);
});

test("loadNpz names the array that it can't load, and the loader of another format", async () => {
  await assert.rejects(torch.loadNpz(zip([{ name: "labels.npy", data: npy("|O", 1, "") }])), /labels\.npy.*\|O/);
  await assert.rejects(torch.loadNpz(latin1(npy("|u1", 1, "x"))), /loadNpy/);
  await assert.rejects(torch.loadNpy(fixture("stored.npz")), /loadNpz/);
});

test("the metadata of safetensors is read as it was written", async (t) => {
  assert.deepEqual(await torch.loadSafetensorsMetadata(fixture("types.safetensors")), { note: "größe" });
  const [path, metadata] = [join(scratch(t), "file"), JSON.parse('{ "__proto__": "1", "steps": "007" }')];
  await torch.saveSafetensors({}, path, { metadata });
  assert.deepEqual(await torch.loadSafetensorsMetadata(path), metadata);
  assert.deepEqual(await torch.loadSafetensorsMetadata(latin1(`${le(8, 2)}{}`)), {});
});

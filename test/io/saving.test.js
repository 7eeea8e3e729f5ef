import assert from "node:assert/strict";
import { lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import * as torch from "../../dist/index.js";
import { files } from "../../dist/io/files-node.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, f32, range } from "../support/tensors.js";

const isLink = (path) => lstatSync(path).isSymbolicLink();

test("a write to any saved view shows in the same others after loading", async (t) => {
  const path = join(scratch(t), "state");
  const anyView = fc.record({
    storage: fc.nat(1),
    offset: fc.nat(12),
    dims: fc.array(fc.tuple(fc.nat(3), fc.nat(3)), { maxLength: 2 }),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(anyView, { minLength: 1, maxLength: 5 }), async (places) => {
      const storages = [0, 100].map((first) => torch.tensor(range(25, (i) => first + i)));
      const views = places.map(({ storage, offset, dims }) =>
        storages[storage].asStrided(...[0, 1].map((field) => dims.map((dim) => dim[field])), offset),
      );
      await torch.save(views, path);
      const loaded = await torch.load(path);
      assertTensors(loaded, views, 0);
      // A tensor that overlaps only itself is saved as its values.
      const chosen = views.findIndex((view) => view.isContiguous());
      for (const each of [views, loaded]) each[chosen]?.fill_(-1);
      assertTensors(loaded, views, 0);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test("tied weights are written once, and a storage's far parts without what lies between", async (t) => {
  const path = join(scratch(t), "state");
  const written = async () => Object.values(await torch.loadSafetensors(path)).map(({ shape }) => shape);
  const weight = new torch.nn.Parameter(torch.ones([100, 4]));
  await torch.save({ embedding: weight, head: weight.detach(), turned: weight.T }, path);
  assert.deepEqual(await written(), [[100, 4]]);
  await torch.save([weight.select(0, 0), weight.select(0, 99)], path);
  assert.deepEqual(await written(), [[4], [4]]);
  await torch.save([weight.narrow(0, 1, 2), weight.narrow(0, 2, 2)], path);
  assert.deepEqual(await written(), [[12]]);
});

test("views that a lazy step made stay views", async (t) => {
  const [path, outside] = [join(scratch(t), "state"), torch.zeros([3])];
  let saving;
  torch.lazy(() => {
    const inside = outside.add(1);
    saving = torch.save([outside, outside.narrow(0, 1, 1), inside.narrow(0, 0, 2), inside.narrow(0, 1, 2)], path);
    inside.zero_();
  });
  await saving;
  const [whole, part, left, right] = await torch.load(path);
  whole.fill_(5);
  left.fill_(7);
  assertTensors([part, right], [f32([5]), f32([7, 1])]);
});

test("a save onto a link writes the file that it leads to", async (t) => {
  const folder = scratch(t);
  const at = (name) => join(folder, name);
  mkdirSync(at("disk/runs"), { recursive: true });
  symlinkSync("disk/runs", at("runs"));
  symlinkSync("../best", at("runs/last"));
  symlinkSync(at("runs/last"), at("latest"));
  await torch.saveNpy(torch.zeros([1]), at("latest"));
  assertTensors(await torch.loadNpy(at("disk/best")), f32([0]));
  await Promise.all([torch.saveNpy(torch.ones([3e6]), at("disk/best")), torch.saveNpy(torch.ones([2]), at("latest"))]);
  assertTensors(await torch.loadNpy(at("disk/best")), f32([1, 1]));
  assert.ok(isLink(at("latest")) && isLink(at("runs/last")));

  symlinkSync("loop", at("loop"));
  symlinkSync("unmounted/file", at("astray"));
  await assert.rejects(torch.save(1, at("loop")), /loop can't be written: .* form a loop/);
  await assert.rejects(torch.save(1, at("astray")), /folder does not exist: .*unmounted/);
  await assert.rejects(torch.save(1, at("runs")), /no plain file/);
  assert.ok(["loop", "astray", "runs"].map(at).every(isLink));
});

test("a save never goes through a link into the hub's cache", async (t) => {
  const folder = scratch(t);
  const at = (name) => join(folder, name);
  const [blob, cached] = [at("models--a--b/blobs/123"), at("models--a--b/snapshots/456/weights")];
  for (const file of [blob, cached]) mkdirSync(join(file, ".."), { recursive: true });
  writeFileSync(blob, "published");
  symlinkSync("../../blobs/123", cached);
  symlinkSync(join(cached, ".."), at("snapshot"));
  const links = { "to the blob": blob, "to the snapshot": cached, "by a linked folder": "snapshot/weights" };
  for (const [name, target] of Object.entries(links)) {
    symlinkSync(target, at(name));
    await torch.save(name, at(name));
    assert.deepEqual([await torch.load(at(name)), readFileSync(cached, "utf8")], [name, "published"]);
  }
  await torch.save("tuned", cached);
  assert.deepEqual([await torch.load(cached), readFileSync(blob, "utf8")], ["tuned", "published"]);
});

test("a write that fails halfway leaves the link and its file as they were", async (t) => {
  const folder = scratch(t);
  writeFileSync(join(folder, "file"), "old");
  symlinkSync("file", join(folder, "link"));
  function* chunks() {
    yield Buffer.from("new");
    throw new Error("the device is lost");
  }
  await assert.rejects(files.replace(join(folder, "link"), chunks()), /link can't be written: the device is lost/);
  assert.deepEqual([readdirSync(folder), readFileSync(join(folder, "link"), "utf8")], [["file", "link"], "old"]);
});

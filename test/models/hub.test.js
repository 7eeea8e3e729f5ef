import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { Mixtral, SentenceTransformer, Tokenizer } from "../../dist/models/index.js";
import { scratch } from "../support/folders.js";
import { filesIn, mockHub, useVariables } from "../support/hub.js";
import { root } from "../support/process.js";

const ID = "someone/tiny";
const SIZES = { vocabSize: 8, hiddenSize: 4, intermediateSize: 4, numHiddenLayers: 1, numLocalExperts: 2 };
const TOKENIZER = fs.readFileSync(join(root, "examples/mixtral-small/tokenizer.json"));

/** The files of a model that is known by `mark`. */
async function filesOf(t, mark) {
  const [model, folder] = [new Mixtral({ ...SIZES, numAttentionHeads: 2, numKeyValueHeads: 2 }), scratch(t)];
  torch.nn.init.constant_(model.lm_head.weight, mark);
  await model.savePretrained(folder);
  const { "config.json": config, "model.safetensors": weights } = filesIn(folder);
  return { "config.json": config, "model.safetensors": weights, "tokenizer.json": TOKENIZER };
}

const markOf = (model) => model.lm_head.weight.data()[0];
const load = async (options, id = ID) => markOf(await Mixtral.fromPretrained(id, options));

/** A hub that has a model with the mark 1, and an empty cache. */
async function setUp(t, variables = {}) {
  const [hub, home, files] = [await mockHub(t), scratch(t), await filesOf(t, 1)];
  useVariables(t, { HF_ENDPOINT: hub.url, HF_HOME: home, ...variables });
  return { hub, home, files, commit: hub.publish(ID, files), cache: join(home, "hub/models--someone--tiny") };
}

async function offline(action) {
  process.env.HF_HUB_OFFLINE = "1";
  try {
    return await action();
  } finally {
    delete process.env.HF_HUB_OFFLINE;
  }
}

test("only the files that are needed are downloaded, once, with progress", async (t) => {
  const { hub, files } = await setUp(t, { HF_HUB_ETAG_TIMEOUT: "1500000000" });
  hub.publish(ID, { ...files, "pytorch_model.bin": "older", "onnx/model.onnx": "other", "README.md": "text" });
  const reports = [];
  assert.equal(await load({ onProgress: (report) => reports.push(report) }), 1);
  assert.deepEqual(hub.downloaded(), ["config.json", "model.safetensors"]);
  const { length } = files["model.safetensors"];
  assert.deepEqual(
    reports.findLast((report) => report.downloading),
    { downloading: "model.safetensors", loadedBytes: length, totalBytes: length },
  );
  assert.deepEqual((await Tokenizer.fromPretrained(ID)).encode("To be"), [398, 304]);
  assert.deepEqual(hub.downloaded(), ["tokenizer.json"]);
  assert.equal(await load(), 1);
  assert.equal(hub.requests.length, 1);
});

test("the cache is laid out as Python's", { skip: process.platform === "win32" }, async (t) => {
  const { cache, commit } = await setUp(t);
  await load();
  assert.equal(fs.readFileSync(join(cache, "refs/main"), "utf8"), commit);
  assert.match(fs.readlinkSync(join(cache, "snapshots", commit, "config.json")), /^\.\.\/\.\.\/blobs\/[0-9a-f]{40}$/);
  assert.match(fs.readlinkSync(join(cache, "snapshots", commit, "model.safetensors")), /blobs\/[0-9a-f]{64}$/);
  assert.deepEqual(fs.readdirSync(join(cache, ".no_exist", commit)), ["generation_config.json"]);
  assert.equal(fs.readdirSync(join(cache, "blobs")).length, 2);
});

test("HF_HUB_CACHE wins over HF_HOME, and that over XDG_CACHE_HOME", async (t) => {
  const [first, last] = [scratch(t), scratch(t)];
  const { home } = await setUp(t, { HF_HUB_CACHE: first, XDG_CACHE_HOME: last });
  const places = [first, join(home, "hub"), join(last, "huggingface/hub")];
  for (const [i, variable] of ["HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME"].entries()) {
    await load();
    assert.equal(places.filter((place) => fs.existsSync(join(place, "models--someone--tiny"))).length, i + 1);
    assert.ok(fs.existsSync(join(places[i], "models--someone--tiny")));
    delete process.env[variable];
  }
});

test("a cached model loads offline, and when the hub fails, is silent or is gone", async (t) => {
  const { hub } = await setUp(t);
  await assert.rejects(offline(load), /someone\/tiny: there is no such folder.*HF_HUB_OFFLINE forbids downloads/);
  assert.equal(hub.requests.length, 0);
  await load();
  hub.downloaded();
  assert.equal(await offline(load), 1);
  await assert.rejects(
    offline(() => Tokenizer.fromPretrained(ID)),
    /as far as it is cached, since HF_HUB_OFFLINE.*no tokenizer.json/,
  );
  assert.equal(hub.requests.length, 0);
  hub.intercept = (_, response) => response.writeHead(503).end();
  assert.equal(await load(), 1);
  process.env.HF_HUB_ETAG_TIMEOUT = "0.05";
  hub.intercept = () => true;
  assert.equal(await load(), 1);
  hub.close();
  assert.equal(await load(), 1);
});

test("a branch is followed, and a revision is kept to", async (t) => {
  const { hub, commit } = await setUp(t);
  await load();
  hub.publish(ID, await filesOf(t, 2));
  hub.publish(ID, await filesOf(t, 3), "refs/pr/1");
  hub.downloaded();
  assert.deepEqual([await load(), await load({ revision: "refs/pr/1" })], [2, 3]);
  assert.deepEqual(hub.downloaded(), ["model.safetensors", "model.safetensors"]);
  assert.equal(await load({ revision: commit }), 1);
  assert.equal(hub.requests.length, 0);
  assert.deepEqual(await offline(async () => [await load(), await load({ revision: "refs/pr/1" })]), [2, 3]);
  await assert.rejects(load({ revision: "v9" }), /revision "v9" is no branch, tag or commit/);
});

test("all files come from one commit, though the branch moves", async (t) => {
  const [{ hub }, newer] = [await setUp(t), await filesOf(t, 2)];
  assert.equal(await load({ onProgress: () => hub.publish(ID, newer) }), 1);
});

function cut(_, response, bytes) {
  if (!bytes) return false;
  response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, 100));
  return setTimeout(() => response.destroy(), 200);
}

const BREAKS = {
  "is cut": [cut, /connection/],
  "is short": [(_, response, bytes) => bytes && response.end(bytes.subarray(0, 100)), /100 bytes came instead of/],
  "is long": [(_, response, bytes) => bytes && response.end(Buffer.concat([bytes, bytes])), /more than its/],
  "is garbled": [
    (_, response, bytes) => bytes && response.end(Buffer.from(bytes).fill(7, bytes.length - 1)),
    /checksum/,
  ],
  stalls: [(_, __, bytes) => bytes, /silent for longer than HF_HUB_DOWNLOAD_TIMEOUT/],
};

for (const [name, [intercept, message]] of Object.entries(BREAKS))
  test(`a download that ${name} leaves nothing that loads, and the model that was cached stays`, async (t) => {
    const { hub, cache } = await setUp(t);
    await load();
    const commit = hub.publish(ID, await filesOf(t, 2));
    hub.intercept = intercept;
    if (name === "stalls") process.env.HF_HUB_DOWNLOAD_TIMEOUT = "0.05";
    await assert.rejects(load(), new RegExp(`model.safetensors could not be downloaded: .*${message.source}`));
    assert.equal(fs.readdirSync(join(cache, "blobs")).length, 2);
    await assert.rejects(
      offline(() => load({ revision: commit })),
      /as far as it is cached/,
    );
    assert.equal(await offline(load), 1);
    hub.intercept = undefined;
    delete process.env.HF_HUB_DOWNLOAD_TIMEOUT;
    assert.equal(await load(), 2);
  });

test("a tokenizer whose template did not come does not load without it", async (t) => {
  const { hub, files } = await setUp(t);
  hub.publish(ID, { ...files, "chat_template.jinja": "{{ messages[0].content }}" });
  await load();
  hub.intercept = ({ url }, response) => url.endsWith(".jinja") && response.writeHead(400).end();
  await assert.rejects(Tokenizer.fromPretrained(ID), /chat_template.jinja could not be downloaded.*400/);
  await assert.rejects(
    offline(() => Tokenizer.fromPretrained(ID)),
    /as far as it is cached/,
  );
});

test("a transfer that breaks goes on where it was", async (t) => {
  const { hub } = await setUp(t);
  const ranges = [];
  let transfer;
  hub.intercept = ({ headers }, response, bytes) => {
    if (!bytes || ranges.push(headers.range) > 1) return false;
    transfer = response.writeHead(200, { "content-length": bytes.length });
    transfer.write(bytes.subarray(0, 100));
    return true;
  };
  assert.equal(await load({ onProgress: () => transfer?.destroy() }), 1);
  assert.deepEqual(ranges, [undefined, "bytes=100-"]);
});

test("a download does not disturb a load that finished the same one first", async (t) => {
  const { hub, cache, commit } = await setUp(t);
  const weights = join(cache, "snapshots", commit, "model.safetensors");
  const held = new Promise((resolve) => {
    hub.intercept = (_, response, bytes) => {
      if (bytes) resolve(() => response.end(bytes));
      return bytes;
    };
  });
  const slow = load();
  const release = await held;
  hub.intercept = undefined;
  assert.deepEqual(await Promise.all([load(), load(), load()]), [1, 1, 1]);
  const { ino } = fs.statSync(weights);
  release();
  assert.equal(await slow, 1);
  assert.equal(fs.statSync(weights).ino, ino);
  assert.equal(fs.readdirSync(join(cache, "blobs")).length, 2);
});

test("the token, from HF_TOKEN or else its file, goes to the hub and not to where that redirects", async (t) => {
  const { hub, home, cache } = await setUp(t, { HF_TOKEN: "hf_variable" });
  fs.writeFileSync(join(home, "token"), "\uFEFFhf_file\r\n");
  for (const token of ["hf_variable", "hf_file"]) {
    await load();
    const seen = new Set(hub.requests.splice(0).map(({ server, authorization }) => `${server} ${authorization}`));
    assert.deepEqual([...seen], [`hub Bearer ${token}`, "store undefined"]);
    fs.rmSync(cache, { recursive: true });
    delete process.env.HF_TOKEN;
  }
  process.env.HF_TOKEN = "hf_one\nhf_two";
  await assert.rejects(load(), { message: "HF_TOKEN must hold an access token and nothing else" });
});

test("a model that was renamed, or has no owner, loads", async (t) => {
  const { hub } = await setUp(t);
  hub.intercept = ({ url }, response) =>
    url.startsWith("/tiny/") && response.writeHead(307, { location: `/someone${url}` }).end();
  assert.equal(await load({}, "tiny"), 1);
});

test("shards are downloaded as the index names them, but never outside the folder", async (t) => {
  const { hub, files } = await setUp(t);
  const { "model.safetensors": weights, ...others } = files;
  const names = Object.keys(await torch.loadSafetensors(weights));
  const publishAt = (shard) => {
    const index = JSON.stringify({ weight_map: Object.fromEntries(names.map((name) => [name, shard])) });
    hub.publish(ID, { ...others, "model.safetensors.index.json": index, [shard]: weights, "spare.safetensors": "x" });
  };
  publishAt("parts/a b#1.safetensors");
  assert.equal(await load(), 1);
  assert.deepEqual(hub.downloaded(), ["config.json", "model.safetensors.index.json", "parts/a b#1.safetensors"]);
  for (const shard of ["../../../a.safetensors", "/a.safetensors", "..\\a.safetensors", "%2e%2e/a.safetensors"]) {
    publishAt(shard);
    await assert.rejects(load(), /no file of its folder/);
    assert.deepEqual(hub.downloaded(), ["model.safetensors.index.json"]);
  }
});

test("a model in a subfolder is downloaded from there", async (t) => {
  const { hub, files } = await setUp(t);
  const modules = ["Transformer", "Pooling"].map((name, i) => ({
    path: `${i}_${name}`,
    type: `sentence_transformers.models.${name}`,
  }));
  const published = {
    ...Object.fromEntries(Object.entries(files).map(([name, bytes]) => [`0_Transformer/${name}`, bytes])),
    "1_Pooling/config.json": '{"pooling_mode_mean_tokens": true}',
    "modules.json": JSON.stringify(modules),
  };
  hub.publish(ID, published);
  await SentenceTransformer.fromPretrained(ID);
  assert.deepEqual(hub.downloaded(), Object.keys(published).sort());
  assert.deepEqual((await offline(() => SentenceTransformer.fromPretrained(ID))).tokenizer.encode("To be"), [398, 304]);
});

test("commits, ETags and revisions that would lead out of the cache are refused", async (t) => {
  const { hub, home, commit } = await setUp(t);
  for (const headers of [
    { "x-repo-commit": "../../up", etag: "a" },
    { "x-repo-commit": commit, etag: '"../../up"' },
    {},
  ]) {
    hub.intercept = (_, response) => response.writeHead(200, headers).end("{}");
    await assert.rejects(load(), /does not answer as a hub does/);
  }
  await assert.rejects(load({ revision: "../../up" }), /revision must name a branch, tag or commit/);
  assert.deepEqual(fs.readdirSync(home), []);
});

test("errors say what to do, and paths are never sent to the hub", async (t) => {
  const { hub } = await setUp(t);
  for (const path of ["./absent", "/absent/model", "a/b/c", "my model"])
    await assert.rejects(load({}, path), /no such folder$/);
  await assert.rejects(load({ revision: "v1" }, join(root, "examples/mixtral-small")), /only a model on the hub has/);
  await assert.rejects(load({ onProgress: true }), /onProgress must be a function/);
  assert.equal(hub.requests.length, 0);
  await assert.rejects(load({}, "someone/else"), /no such folder.*check the spelling.*set HF_TOKEN/);
  hub.intercept = (_, response) => response.writeHead(403, { "x-error-code": "GatedRepo" }).end();
  await assert.rejects(load(), /gated: ask for access/);
  process.env.HF_ENDPOINT = "a-mirror";
  await assert.rejects(load(), /HF_ENDPOINT must be a URL/);
});

test("saving into the cache leaves its blobs alone", async (t) => {
  const { cache, commit } = await setUp(t);
  const model = await Mixtral.fromPretrained(ID);
  const blobs = filesIn(join(cache, "blobs"));
  torch.nn.init.zeros_(model.lm_head.weight);
  await model.savePretrained(join(cache, "snapshots", commit));
  assert.deepEqual(filesIn(join(cache, "blobs")), blobs);
});

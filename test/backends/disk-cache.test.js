import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { cacheKey, findCached, pruneCache, storeCached } from "../../dist/host/disk-cache.js";

const root = fs.mkdtempSync(join(tmpdir(), "fulmen-test-"));
process.env.FULMEN_CACHE_DIR = join(root, "cache");
after(() => fs.rmSync(root, { recursive: true }));

const posix = { skip: process.platform === "win32" };

/** Calls `job` with the cache module in another process, whose cache lies in `folder`. */
function elsewhere(folder, job, variables) {
  const module = JSON.stringify(new URL("../../dist/host/disk-cache.js", import.meta.url));
  const env = { ...process.env, FULMEN_CACHE_DIR: folder, ...variables };
  return promisify(execFile)(process.execPath, ["-e", `import(${module}).then(${job})`], { env });
}

test("a key depends on where its parts end", () => {
  assert.equal(cacheKey("ab", "c"), cacheKey("ab", "c"));
  assert.notEqual(cacheKey("ab", "c"), cacheKey("a", "bc"));
});

test("one artefact is found by each of its keys", () => {
  const [keys, bytes] = [[cacheKey("first"), cacheKey("second")], Buffer.from("two kernels")];
  const path = storeCached(keys, bytes);
  for (const key of keys) assert.deepEqual(findCached(key), { path, bytes });
  assert.deepEqual(fs.readFileSync(path), bytes);
  assert.equal(findCached(cacheKey("third")), undefined);
});

test("the cache is private to its user, unless root names it", posix, async () => {
  const job = ({ storeCached }) => void process.stdout.write(storeCached([], Buffer.from("private")));
  const modesIn = async (folder, more) => {
    const { stdout: path } = await elsewhere(folder, job, more);
    return [dirname(path), path].map((each) => fs.statSync(each).mode & 0o777);
  };
  process.umask(0o022);
  assert.deepEqual(await modesIn("", { HOME: join(root, "home"), XDG_CACHE_HOME: "" }), [0o700, 0o600]);
  assert.deepEqual(await modesIn(join(root, "named")), process.getuid() === 0 ? [0o755, 0o644] : [0o700, 0o600]);
});

test("damage to either file counts as a miss, and storing again heals it", () => {
  const [key, bytes] = [cacheKey("damaged"), Buffer.alloc(2000, 1)];
  const path = storeCached([key], bytes);
  const truncate = (file) => fs.truncateSync(file, 16);
  const flip = (file) => fs.writeFileSync(file, fs.readFileSync(file).fill(2, 20, 21));
  for (const file of [path, join(dirname(path), `${key}.key`)]) {
    for (const damage of [truncate, flip, fs.rmSync]) {
      damage(file);
      assert.equal(findCached(key), undefined);
      storeCached([key], bytes);
      assert.deepEqual(findCached(key).bytes, bytes);
    }
  }
});

test("pruning keeps the files used last, and leaves others' files alone", () => {
  const folder = fs.mkdtempSync(join(root, "pruned-"));
  const names = ["notes.txt", ...["a", "b", "c"].map((name) => `${cacheKey(name)}.bin`)];
  names.forEach((name, time) => {
    fs.writeFileSync(join(folder, name), Buffer.alloc(10_000));
    fs.utimesSync(join(folder, name), time, time);
  });
  pruneCache(folder, 25_000);
  assert.deepEqual(fs.readdirSync(folder).sort(), names.toSpliced(1, 1).sort());
});

test("processes that store under one key never see half a file", async () => {
  const job = ({ cacheKey, findCached, storeCached }) => {
    let hits = 0;
    for (let i = 0; i < 50; i++) {
      storeCached([cacheKey("shared")], Buffer.alloc(100_000, i % 3));
      if (findCached(cacheKey("shared"))?.bytes.length === 100_000) hits++;
    }
    process.stdout.write(String(hits));
  };
  const runs = await Promise.all([1, 2, 3].map(() => elsewhere(join(root, "a b 'c' $d"), job)));
  for (const { stdout, stderr } of runs) assert.deepEqual([stdout, stderr], ["50", ""]);
});

test("a folder that can't be made or trusted gives one warning and a temporary cache", posix, async () => {
  fs.writeFileSync(join(root, "file"), "");
  fs.mkdirSync(join(root, "open", "kernels"), { recursive: true });
  fs.chmodSync(join(root, "open", "kernels"), 0o777);
  const job = ({ cacheKey, findCached, storeCached }) => {
    for (const name of ["a", "b"]) storeCached([cacheKey(name)], Buffer.from(name));
    process.stdout.write(findCached(cacheKey("a")).path);
  };
  for (const folder of [join(root, "file", "cache"), join(root, "open")]) {
    const { stdout: path, stderr } = await elsewhere(folder, job);
    assert.equal(stderr.match(/FULMEN_CACHE_DIR/g).length, 1);
    assert.ok(path.endsWith(".bin") && !fs.existsSync(dirname(path)), `${path} outlived its process`);
  }
});

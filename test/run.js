// Runs the tests on JavaScript, and then those that depend on the backend on each other one that this machine has.
// `--all` gives the others the whole table of operators rather than a share. `--on wasm` or `webgpu` runs them there.
// `--quick` runs only the quick files, on JavaScript, and `--long` all that it leaves out. Other arguments pick files by name.

import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

/** Files that need no browser, and take a minute or two together. */
const QUICK = /^(compiler|inspect|io|runtime)\W|^product\W(docs|layers|error-codes)/;

const flag = { type: "boolean" };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { all: flag, quick: flag, long: flag, on: { type: "string", default: "js,native,cuda" } },
});
const folder = fileURLToPath(new URL(".", import.meta.url));
// Node 20 takes no glob for `--test`, and later versions take no folder.
const files = readdirSync(folder, { recursive: true })
  // These install tools, and have a command of their own.
  .filter((name) => !name.startsWith("package"))
  .filter(
    (name) =>
      name.endsWith(".test.js") && (positionals.length === 0 || positionals.some((part) => name.includes(part))),
  )
  .sort()
  .map((name) => join(folder, name));
const portable = files.filter((file) => readFileSync(file, "utf8").includes("support/backend.js"));

const share = values.all ? {} : { TEST_SHARE: "1/12" };
const isQuick = (file) => QUICK.test(relative(folder, file));
const BACKENDS = {
  js: { files: files.filter((file) => (isQuick(file) ? !values.long : !values.quick)), env: { FULMEN_CPU: "js" } },
  native: { files: portable, env: { FULMEN_CPU: "native", ...share } },
  wasm: { files: portable, env: { FULMEN_CPU: "wasm", ...share } },
  cuda: { files: portable, env: { TEST_DEVICE: "cuda", ...share } },
  webgpu: {
    files: portable,
    env: { TEST_DEVICE: "webgpu", ...share },
    reporter: new URL("support/without-float64.js", import.meta.url),
  },
};

const cache = mkdtempSync(join(tmpdir(), "fulmen-test-"));
const node = (args, env, stdio) =>
  spawnSync(process.execPath, args, {
    env: { FULMEN_CACHE_DIR: cache, ...process.env, ...env },
    stdio,
    encoding: "utf8",
  });

/** Why a backend can't run here, if it can't. */
function obstacle(env) {
  const probe = `import("${new URL("support/backend.js", import.meta.url)}")
    .then(() => import("${new URL("../dist/index.js", import.meta.url)}"))
    .then((torch) => torch.ones(2).exp().data())
    .catch((error) => { console.log(error.message); process.exitCode = 1; })`;
  const { status, stdout } = node(["-e", probe], env, "pipe");
  return status === 0 ? undefined : stdout.trim().split("\n")[0];
}

// Node leaves a core free, which the quick files have no use for.
const concurrency = values.quick ? [`--test-concurrency=${availableParallelism()}`] : [];
const summary = [];
for (const name of values.quick ? ["js"] : values.on.split(",")) {
  const backend = BACKENDS[name];
  const reason = name === "js" ? undefined : obstacle(backend.env);
  if (reason || backend.files.length === 0) {
    summary.push(`${name}: skipped, since ${reason ?? "no chosen file depends on the backend"}`);
    continue;
  }
  console.log(`\n=== ${name} ===`);
  const { status } = node(
    ["--test", `--test-reporter=${backend.reporter ?? "spec"}`, ...concurrency, ...backend.files],
    backend.env,
    "inherit",
  );
  summary.push(`${name}: ${status === 0 ? "passed" : "FAILED"}`);
  if (status !== 0) process.exitCode = 1;
}
rmSync(cache, { recursive: true, force: true });
console.log(`\n${summary.join("\n")}`);

// Times fulmen beside PyTorch and JAX, or beside another build of itself. docs/performance.md has the method.

import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { KERNELS } from "./kernels.js";
import { MODELS } from "./models.js";

const USAGE =
  "usage: npm run bench -- [--device cuda] [--python PATH | --baseline ROOT] [--json FILE] [kernels | models | WORKLOAD ...]";
const SUITES = { kernels: KERNELS, models: MODELS };
/** The last is in no suite: it is there for its first call. */
const NAMES = [...KERNELS, ...MODELS, "gpt_train_12"];
const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const TARGETS = JSON.parse(readFileSync(here("targets.json"), "utf8"));

// glibc keeps freed memory instead of faulting it in again, and JAX leaves the GPU's memory to share.
const PEERS_AT_THEIR_BEST = {
  MALLOC_ARENA_MAX: "1",
  MALLOC_MMAP_MAX_: "0",
  MALLOC_TRIM_THRESHOLD_: String(2 ** 34),
  XLA_PYTHON_CLIENT_PREALLOCATE: "false",
  OPENBLAS_CORETYPE: undefined,
  OPENBLAS_L2_SIZE: undefined,
};

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    device: { type: "string", default: "cpu" },
    python: { type: "string" },
    baseline: { type: "string" },
    json: { type: "string" },
  },
});

/** The measurements that a process prints. Its caches of kernels start empty. */
function collect(command, args, env) {
  const cold = mkdtempSync(join(tmpdir(), "fulmen-bench-"));
  const caches = { FULMEN_CACHE_DIR: cold, CUDA_CACHE_PATH: cold };
  const child = spawnSync(command, args, {
    encoding: "utf8",
    env: { TORCHINDUCTOR_CACHE_DIR: cold, ...process.env, ...caches, ...env },
    timeout: 900_000,
  });
  rmSync(cold, { recursive: true });
  if (child.status !== 0) console.error(`${args.join(" ")} failed: ${child.error ?? child.stderr.slice(-1500)}`);
  const lines = (child.stdout ?? "").split("\n").filter((line) => line.startsWith('{"workload"'));
  return lines.map((line) => JSON.parse(line));
}

const timeBuild = (root, name) => collect(process.execPath, [here("measure.js"), root, options.device, name]);

function timePeers(name) {
  const { python, baseline, device } = options;
  if (baseline)
    return timeBuild(baseline, name).map((row) => ({ ...row, peer: row.peer.replace("fulmen", "baseline") }));
  if (!python) return [];
  const PATH = [dirname(python), process.env.PATH].join(delimiter); // For the g++ that is installed beside it.
  return collect(python, ["-B", here("peers.py"), device, name], { ...PEERS_AT_THEIR_BEST, PATH });
}

function compare(name) {
  const [[ours, eager], peers] = [timeBuild(here("../.."), name), timePeers(name)];
  for (const { peer, error } of peers) if (error) console.error(`${peer} failed on ${name}: ${error}`);
  const find = (...names) => peers.find(({ peer }) => names.includes(peer));
  const [best] = peers.filter(({ ms }) => ms).sort((a, b) => a.ms - b.ms);
  return {
    workload: name,
    ms: ours?.ms,
    "best peer": best?.peer,
    "its ms": best?.ms,
    speedup: best?.ms / ours?.ms,
    target: options.baseline ? 1 : TARGETS[options.device]?.[name],
    eager: find("torch", "baseline eager")?.ms / eager?.ms,
    "first ms": ours?.firstMs,
    "its first ms": find("torch.compile", "baseline")?.firstMs,
  };
}

const chosen = (positionals.length > 0 ? positionals : Object.keys(SUITES)).flatMap((name) => SUITES[name] ?? name);
if (chosen.some((name) => !NAMES.includes(name))) {
  console.error(`${USAGE}\nworkloads: ${NAMES.join(" ")}`);
  process.exit(2);
}

const cell = (value) => (typeof value === "string" ? value : value > 0 ? String(Number(value.toPrecision(3))) : "-");
const print = ([name, ...cells]) =>
  console.log(name.padEnd(18) + cells.map((value) => cell(value).padStart(14)).join(""));
const rows = chosen.map((name, i) => {
  const row = compare(name);
  if (i === 0) print(Object.keys(row));
  print(Object.values(row));
  return row;
});
if (options.json) writeFileSync(options.json, `${JSON.stringify(rows, null, 1)}\n`);
for (const [suite, names] of Object.entries(SUITES)) {
  const logs = names.map((name) => Math.log(rows.find(({ workload }) => workload === name)?.speedup));
  const mean = Math.exp(logs.reduce((a, b) => a + b) / logs.length);
  if (mean > 0) console.log(`${suite}: the geometric mean of the speedups is ${cell(mean)}`);
}
process.exitCode = Number(rows.some(({ ms }) => !ms));

// Writes the traces, plans, kernels, schedules, low IR and sources of many programs, a file for each, into a folder.
// A pure refactor leaves them unchanged, which `diff -r` shows.
//
//   node scripts/dump.js FOLDER [--only TEXT] [--device cuda]
//
// The programs are the benchmarks and the first cases of each operator's conformance, from ../shared. Sources are
// written for every backend, which needs neither a compiler nor a GPU. Plans are for the given device.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { gunzipSync } from "node:zlib";
import { MODELS } from "../../shared/bench/models.mjs";
import { KERNELS, workload } from "../../shared/bench/workloads.mjs";
import { check } from "../../shared/conformance/modes.mjs";
import * as torch from "../dist/index.js";
import { subjectOf } from "../dist/inspect/subjects.js";
import { listingsOf } from "../test/support/listings.js";

const CASES = new URL("../../shared/conformance/cases/", import.meta.url);
const CASES_OF_EACH = 2;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: { type: "string", default: "" }, device: { type: "string", default: "cpu" } },
});
const [folder] = positionals;
if (!folder) throw new Error("usage: node scripts/dump.js FOLDER [--only TEXT] [--device cuda]");
mkdirSync(folder, { recursive: true });

function write(name, program) {
  for (const [part, text] of Object.entries(listingsOf(program)))
    writeFileSync(join(folder, `${name}.${part}`), `${text}\n`);
}

for (const name of [...KERNELS, ...MODELS].filter((name) => name.includes(values.only))) {
  torch.manualSeed(0);
  const { fn, inputs, compilesItself } = await workload(
    name,
    torch,
    values.device,
    () => import("../dist/models/index.js"),
  );
  if (compilesItself) continue;
  const { programs } = subjectOf("dump", torch.jit(fn));
  programs.prepare(undefined, inputs());
  write(name, programs.latest);
}

torch.setDefaultDevice(values.device);
for (const file of readdirSync(CASES).filter((name) => name.endsWith(".jsonl.gz") && name.includes(values.only))) {
  const cases = gunzipSync(readFileSync(new URL(file, CASES)))
    .toString()
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  for (const [i, testCase] of cases
    .filter(({ modes }) => modes.includes("jit"))
    .slice(0, CASES_OF_EACH)
    .entries()) {
    let jitted;
    await check({ ...torch, jit: (...args) => (jitted = torch.jit(...args)) }, testCase, "jit", values.device);
    const { latest } = subjectOf("dump", jitted).programs;
    if (latest) write(`${file.replace(".jsonl.gz", "")}-${i}`, latest);
  }
}

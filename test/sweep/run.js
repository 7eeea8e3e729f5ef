// Compares every operator with PyTorch at the edges, in values and derivatives. `PYTHON` names one that has `torch`.
//   node test/sweep/run.js [--op NAME,NAME] [--dtype NAME] [--show N] [--json FILE]

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import * as torch from "../../dist/index.js";
import { backendShare } from "../support/backend.js";
import { make } from "../support/tensors.js";
import { CALLS, expressionOf, functionOf } from "./calls.js";
import { DTYPES, distorted, grid, isPointwise } from "./examples.js";
import { faultOf, toleranceFor } from "./judge.js";
import { stringify } from "./kept.js";
import { quantitiesOf } from "./quantities.js";

const text = { type: "string" };
const { values: options } = parseArgs({ options: { op: text, dtype: text, show: text, json: text } });
const ORACLE = fileURLToPath(new URL("oracle.py", import.meta.url));
const CACHE = fileURLToPath(new URL("../../node_modules/.cache/sweep/", import.meta.url));

const WEIGHTS_ROUNDING = 2 ** -20;

const encode = (values) => Buffer.from(Float64Array.from(values).buffer).toString("base64");
const decode = (encoded) => new Float64Array(Uint8Array.from(Buffer.from(encoded, "base64")).buffer);

/** A call's examples in each dtype, with the file of their question to PyTorch. */
function questionsAbout(call) {
  const varies = !isPointwise(functionOf(call.source), call.inputs);
  return (options.dtype?.split(",") ?? DTYPES).map((dtype) => {
    const examples = varies ? distorted(call.inputs, dtype) : [grid(call.inputs, dtype)];
    const encoded = examples.map((inputs) => inputs.map((x) => ({ ...x, values: encode(x.values) })));
    const question = JSON.stringify({ call: expressionOf(call), varies, examples: encoded });
    const file = CACHE + createHash("sha1").update(readFileSync(ORACLE)).update(question).digest("hex");
    writeFileSync(`${file}.json`, question);
    return { ...call, dtype, varies, examples, file };
  });
}

const largest = (values) => values.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);

function attempt(compute, inputs) {
  try {
    return compute(...inputs.map(make)).map((x) => Array.from(x.data(), Number));
  } catch (error) {
    return error;
  }
}

/** The elements of one example's quantity that differ from PyTorch's. */
function* faultsIn({ dtype, varies }, quantity, inputs, results, same, exact) {
  if (results instanceof Error) return yield { fault: `throws ${results.message}`, inputs };
  for (const [result, wanted] of same.entries()) {
    // A derivative's terms are about as large as the weights, even where they cancel.
    const least = quantity === "value" || quantity === "masked" ? 0 : WEIGHTS_ROUNDING / toleranceFor(1, 0, dtype);
    const scale = varies ? Math.max(Math.min(largest(wanted), largest(exact[result])), least) : 0;
    for (const [at, want] of wanted.entries()) {
      const [got, truth] = [results[result]?.[at], exact[result][at]];
      const fault = faultOf(got, want, truth, scale, dtype);
      if (!fault) continue;
      const point = varies ? inputs : inputs.map((x) => ({ ...x, shape: [1], values: [x.values[at]] }));
      const tolerance = toleranceFor(want, scale, dtype);
      yield { fault, inputs: point, result, at: varies ? at : 0, got, want, truth, tolerance };
      if (varies) return;
    }
  }
}

/** For each quantity that PyTorch has, how many cases were compared, and those that differ. */
function sweep(question) {
  const { op, source, dtype, varies, examples, file } = question;
  const answers = JSON.parse(readFileSync(`${file}.answers.json`, "utf8"));
  return Object.entries(quantitiesOf(functionOf(source), varies)).map(([quantity, compute]) => {
    const compiled = torch.jit(compute);
    const finding = { op, source, dtype, varies, quantity, cases: 0, faults: [] };
    for (const [i, { same, exact }] of answers.entries()) {
      if (!same[quantity]?.length) continue;
      const [wanted, truths] = [same[quantity], exact[quantity] ?? same[quantity]].map((all) => all.map(decode));
      finding.cases += varies ? 1 : wanted[0].length;
      finding.faults.push(...faultsIn(question, quantity, examples[i], attempt(compiled, examples[i]), wanted, truths));
    }
    return finding;
  });
}

function report({ source, dtype, quantity, cases, faults }) {
  const short = (value) => Number(Number(value).toPrecision(5));
  console.log(`${source}  ${dtype} ${quantity}: ${faults.length} of ${cases}`);
  for (const { fault, inputs, result, at, got, want, truth } of faults.slice(0, Number(options.show ?? 1))) {
    const given = inputs.map(({ values }) => values.slice(0, 8).map(short)).join(" | ");
    console.log(`    ${fault} at ${given}: [${result}][${at}] is ${short(got)}, not ${short(want)} (${short(truth)})`);
  }
}

mkdirSync(CACHE, { recursive: true });
const calls = CALLS.filter(({ op }) => options.op?.split(",").includes(op) ?? true);
const questions = backendShare(calls).flatMap(questionsAbout);
const open = questions.filter(({ file }) => !existsSync(`${file}.answers.json`)).map(({ file }) => `${file}.json`);
if (open.length > 0) execFileSync(process.env.PYTHON ?? "python3", [ORACLE, ...open], { stdio: "inherit" });

const findings = questions.flatMap(sweep);
for (const finding of findings) if (finding.faults.length > 0) report(finding);
const compared = findings.filter(({ cases }) => cases > 0);
const [all, asked] = [findings, compared].map((some) => new Set(some.map(({ source }) => source)));
console.log(`\nPyTorch refused ${[...all].filter((source) => !asked.has(source)).join("; ") || "nothing"}\n`);
console.table(
  compared.reduce((totals, { quantity, cases, faults }) => {
    totals[quantity] ??= { cases: 0, differing: 0 };
    totals[quantity].cases += cases;
    totals[quantity].differing += faults.length;
    return totals;
  }, {}),
);
if (options.json) writeFileSync(options.json, stringify(compared));

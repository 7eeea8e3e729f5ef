// Writes answers.jsonl: what PyTorch gives for each call that is not refused here. `PYTHON` names one that has `torch`.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import "../support/backend.js";
import { expressionOf } from "../sweep/calls.js";
import { stringify } from "../sweep/kept.js";
import { agree, answerTo, CALLS } from "./calls.js";

const input = stringify(CALLS.map((call) => ({ inputs: call.inputs, expression: expressionOf(call) })));
const oracle = fileURLToPath(new URL("oracle.py", import.meta.url));
const answers = JSON.parse(execFileSync(process.env.PYTHON ?? "python3", [oracle], { input }));
const lines = new Set();
for (const [i, call] of CALLS.entries()) {
  if (!answers[i]) continue;
  try {
    const ours = answerTo(call);
    if (!agree(ours, answers[i])) console.log(`differs: ${call.name}: ${ours} for ${answers[i]}`);
    lines.add(JSON.stringify([call.name, ...answers[i]]));
  } catch (error) {
    console.log(`refused: ${call.source}: ${error.message}`);
  }
}
writeFileSync(new URL("answers.jsonl", import.meta.url), `${[...lines].join("\n")}\n`);

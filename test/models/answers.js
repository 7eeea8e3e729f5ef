// Saves the cases, and has transformers write answers.json from them: node test/models/answers.js PYTHON

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import {
  BATCH,
  DECODERS,
  ENCODERS,
  GENERATION_CONFIGS,
  LLAMA,
  modelOf,
  RECORDINGS,
  saveWhisper,
  WHISPER_CALLS,
  writeJson,
} from "./cases.js";

const folder = mkdtempSync(join(tmpdir(), "fulmen-answers-"));
for (const [name, config] of Object.entries({ ...DECODERS, ...ENCODERS }))
  await modelOf(config).savePretrained(join(folder, name));
for (const [name, fields] of Object.entries(GENERATION_CONFIGS)) {
  await modelOf(LLAMA).savePretrained(join(folder, name));
  writeJson(join(folder, name), "generation_config.json", fields);
}
for (const [name, [fields, options]] of Object.entries(WHISPER_CALLS)) {
  await saveWhisper(join(folder, name), fields);
  writeJson(join(folder, name), "call.json", { options, recordings: RECORDINGS.map((samples) => [...samples]) });
}
const script = fileURLToPath(new URL("answers.py", import.meta.url));
execFileSync(process.argv[2], [script, folder, JSON.stringify(BATCH)], { stdio: "inherit" });
rmSync(folder, { recursive: true });

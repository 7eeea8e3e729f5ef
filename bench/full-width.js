// Decoding at batch 1 with 8 layers of Mixtral-8x7B's shape, in bfloat16 with random weights. It takes 24 GB.
//
//   node bench/full-width.js --device cuda [--python PYTHON] [PEAK]
//
// PEAK is the card's memory bandwidth in TB/s: 3.35 for an H100 SXM, and 4.8 for an H200.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as torch from "fulmen";
import { Mixtral } from "fulmen/models";
import { figure, options, peer, positionals, race, scratch } from "./harness.js";

const [LAYERS, SHORT, LONG] = [8, 8, 136];
const peak = Number(positionals[0]);

const model = new Mixtral({ numHiddenLayers: LAYERS }, { dtype: "bfloat16" }).eval();
const { vocabSize, numExpertsPerTok, numLocalExperts } = model.config;
const shareRead = (name) =>
  name.includes("embed_tokens") ? 0 : name.includes(".experts.") ? numExpertsPerTok / numLocalExperts : 1;
const bytes = Object.entries(model.namedParameters()).reduce(
  (sum, [name, weight]) => sum + 2 * weight.numel() * shareRead(name),
  0,
);

const prompt = torch.randint(0, vocabSize, [1, 16]);
const generating = (maxNewTokens) => () => model.generate(prompt, { maxNewTokens });
const { short, long } = race({ short: generating(SHORT), long: generating(LONG) });

function report(name, milliseconds) {
  const rate = bytes / milliseconds / 1e9;
  const share = peak ? `, ${figure((100 * rate) / peak)}% of ${peak}` : "";
  console.log(`${name}: ${figure(1000 / milliseconds)} tokens a second, ${figure(rate)} TB/s${share}`);
}
console.log(`a token reads ${figure(bytes / 1e9)} GB of weights`);
report(torch.describeBackend(), (long - short) / (LONG - SHORT));
if (options.python) {
  const folder = scratch();
  writeFileSync(
    join(folder, "config.json"),
    JSON.stringify({ model_type: "mixtral", num_hidden_layers: LAYERS, eos_token_id: null }),
  );
  report("transformers", peer("decoding", folder).milliseconds);
}

// Trains a small mixture-of-experts language model on a text, saves it, and generates from what was saved.
//
//   node examples/train.js TEXT_FILE OUTPUT_FOLDER [--device cuda] [--steps N] [--width N]
//
// For the text, take Tiny Shakespeare: data/tinyshakespeare/input.txt in the repository karpathy/char-rnn.

import { copyFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import * as torch from "fulmen";
import { Mixtral, Tokenizer } from "fulmen/models";
import { showTraining } from "./progress.js";

const option = (fallback) => ({ type: "string", default: fallback });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { device: option("cpu"), steps: option("1500"), width: option("128") },
});
const [textFile, output] = positionals;
if (!output) throw new Error("usage: node examples/train.js TEXT_FILE OUTPUT_FOLDER");
const [steps, width, batch, length] = [Number(values.steps), Number(values.width), 16, 64];
torch.setDefaultDevice(values.device);
torch.manualSeed(0);

const tokenizerFolder = new URL("mixtral-small/", import.meta.url);
const tokenizer = await Tokenizer.fromPretrained(tokenizerFolder);
const text = torch.tensor(tokenizer.encode(await readFile(textFile, "utf8")), { dtype: "int64" });

const model = new Mixtral({
  vocabSize: 512,
  hiddenSize: width,
  intermediateSize: width,
  numHiddenLayers: 2,
  numAttentionHeads: 4,
  numKeyValueHeads: 2,
});
const optimizer = new torch.optim.AdamW(model.parameters(), { lr: 3e-3 });
const schedule = new torch.optim.lrScheduler.CosineAnnealingLR(optimizer, steps, 3e-4);

// All of this is one program: the batch, the routing, the gradients and the update.
const step = torch.jit(() => {
  const starts = torch.randint(0, text.size(0) - length, [batch, 1]);
  const windows = text.index(starts.add(torch.arange(length + 1)));
  const logits = model.forward(windows.narrow(1, 0, length));
  const loss = torch.nn.functional.crossEntropy(logits.flatten(0, 1), windows.narrow(1, 1, length).flatten());
  optimizer.zeroGrad();
  loss.backward();
  torch.nn.utils.clipGradNorm_(model.parameters(), 1);
  optimizer.step();
  schedule.step();
  return loss.detach();
});

showTraining(steps, step);

await model.savePretrained(output);
for (const name of ["tokenizer.json", "tokenizer_config.json"])
  await copyFile(new URL(name, tokenizerFolder), join(output, name));

const saved = await Mixtral.fromPretrained(output);
const prompt = torch.tensor([tokenizer.encode("ROMEO:\n")], { dtype: "int64" });
console.log(`\n${tokenizer.decode(saved.generate(prompt, { maxNewTokens: 100, temperature: 0.8 }).data())}`);

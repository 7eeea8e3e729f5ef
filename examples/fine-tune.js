// Fine-tunes a published language model on a text with LoRA, under autocast and with checkpoints, and saves the adapters.
//
//   node examples/fine-tune.js TEXT_FILE OUTPUT_FOLDER [--model NAME] [--device cuda] [--steps N] [--batch N] [--length N]

import { readFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import * as torch from "fulmen";
import { AutoModelForCausalLM, Tokenizer } from "fulmen/models";
import { addAdapters, checkpointLayers, saveAdapters, trainingStep } from "./lora.js";
import { showTraining } from "./progress.js";

const option = (fallback) => ({ type: "string", default: fallback });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    model: option("HuggingFaceTB/SmolLM2-135M-Instruct"),
    device: option("cpu"),
    steps: option("100"),
    batch: option("4"),
    length: option("64"),
  },
});
const [textFile, output] = positionals;
if (!output) throw new Error("usage: node examples/fine-tune.js TEXT_FILE OUTPUT_FOLDER");
const [steps, batch, length] = [values.steps, values.batch, values.length].map(Number);
torch.setDefaultDevice(values.device);
torch.manualSeed(0);

const tokenizer = await Tokenizer.fromPretrained(values.model);
const text = torch.tensor(tokenizer.encode(await readFile(textFile, "utf8")), { dtype: "int64" });
if (text.size(0) <= length) throw new Error(`${textFile} has ${text.size(0)} tokens, but a window takes ${length + 1}`);

const model = await AutoModelForCausalLM.fromPretrained(values.model, { dtype: "float32", device: values.device });
const adapters = addAdapters(model.train());
checkpointLayers(model);
const step = trainingStep(model, new torch.optim.AdamW(adapters, { lr: 1e-3 }));

showTraining(steps, () =>
  step(text.index(torch.randint(0, text.size(0) - length, [batch, 1]).add(torch.arange(length + 1)))),
);
await saveAdapters(adapters, output, values.model);

const prompt = text.narrow(0, 0, Math.min(8, length)).unsqueeze(0);
console.log(`\n${tokenizer.decode(model.eval().generate(prompt, { maxNewTokens: 40 }).data())}`);

// The step of examples/fine-tune.js beside that of PyTorch with `peft`, which also loads the adapters and compares its logits.
//
//   node bench/lora.js [MODEL] --python PYTHON [--device cuda]

import { join } from "node:path";
import * as torch from "fulmen";
import { AutoModelForCausalLM } from "fulmen/models";
import { addAdapters, checkpointLayers, saveAdapters, trainingStep } from "../examples/lora.js";
import { figure, options, peer, positionals, race, scratch } from "./harness.js";

const [BATCH, LENGTH] = [4, 64];
const [name = "HuggingFaceTB/SmolLM2-135M-Instruct"] = positionals;

const model = await AutoModelForCausalLM.fromPretrained(name, { dtype: "float32", device: options.device });
const adapters = addAdapters(model.train());
checkpointLayers(model);
const ids = torch.randint(0, model.config.vocabSize, [BATCH, LENGTH + 1]);
const step = trainingStep(model, new torch.optim.AdamW(adapters, { lr: 1e-3 }));
const ours = race({ step: () => step(ids) }).step;
console.log(`${torch.describeBackend()}: ${figure(ours)} ms a step`);

if (options.python) {
  const folder = scratch();
  await saveAdapters(adapters, folder, name);
  const logits = torch.noGrad(torch.jit(() => model.eval().forward(ids)));
  await torch.saveSafetensors({ ids, logits }, join(folder, "sample.safetensors"));
  const { milliseconds, difference, change } = peer("lora", folder);
  console.log(`PyTorch: ${figure(milliseconds)} ms, ${figure(milliseconds / ours)} times as long`);
  console.log(
    `the logits differ by ${figure(difference)} at most, and the adapters have moved them by ${figure(change)}`,
  );
}

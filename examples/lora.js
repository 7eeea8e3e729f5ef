// Low-rank adaptation (Hu et al., 2021): a model stays frozen, and learns a thin product beside some of its matrices.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as torch from "fulmen";

const { nn } = torch;
const [RANK, ALPHA, TARGETS] = [8, 16, ["q_proj", "v_proj"]];

/** Freezes `model`, and gives it adapters that change nothing yet. Returns their parameters by name. */
export function addAdapters(model) {
  const targets = Object.entries(model.namedModules()).filter(([name]) => TARGETS.includes(name.split(".").at(-1)));
  if (targets.length === 0) throw new Error(`the model has no ${TARGETS.join(" or ")}, as Llama and its kin have`);
  model.requiresGrad_(false);
  for (const [, linear] of targets) {
    linear.lora_A = new nn.Linear(linear.inFeatures, RANK, { bias: false });
    linear.lora_B = new nn.Linear(RANK, linear.outFeatures, { bias: false });
    nn.init.zeros_(linear.lora_B.weight);
    linear.registerForwardHook(({ lora_A, lora_B }, [x], y) =>
      y.add(lora_B.forward(lora_A.forward(x)).mul(ALPHA / RANK)),
    );
  }
  return Object.fromEntries(Object.entries(model.namedParameters()).filter(([, { requiresGrad }]) => requiresGrad));
}

/** Has the backward pass compute each layer again, rather than keep its activations. */
export function checkpointLayers(model) {
  for (const layer of model.model.layers) {
    const forward = layer.forward.bind(layer);
    layer.forward = (...args) => torch.utils.checkpoint(forward, ...args);
  }
}

/** One compiled step on `windows` of tokens, with products in `bfloat16`. It gives the loss. */
export const trainingStep = (model, optimizer) =>
  torch.jit((windows) => {
    const [inputs, targets] = [0, 1].map((start) => windows.narrow(1, start, windows.size(1) - 1));
    const loss = torch.autocast(windows.device, { dtype: "bfloat16" }, () =>
      nn.functional.crossEntropy(model.forward(inputs).flatten(0, 1), targets.flatten()),
    );
    optimizer.zeroGrad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  });

/** Writes a folder that Python's `peft.PeftModel.from_pretrained` loads onto the model `base`. */
export async function saveAdapters(adapters, folder, base) {
  const config = {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    base_model_name_or_path: base,
    r: RANK,
    lora_alpha: ALPHA,
    target_modules: TARGETS,
  };
  const tensors = Object.entries(adapters).map(([name, weight]) => [`base_model.model.${name}`, weight]);
  await mkdir(folder, { recursive: true });
  await torch.saveSafetensors(Object.fromEntries(tensors), join(folder, "adapter_model.safetensors"));
  await writeFile(join(folder, "adapter_config.json"), `${JSON.stringify(config, null, 2)}\n`);
}

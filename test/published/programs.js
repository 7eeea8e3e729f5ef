// ResNet-50 and Whisper, from the folder that export.py wrote.

import { join } from "node:path";
import * as torch from "fulmen";

const MOST_TOKENS = 224;

export async function loadResnet(folder) {
  const program = await torch.export.load(join(folder, "resnet.pt2"));
  const model = program.module().requiresGrad_(false);
  return {
    ...(await torch.loadSafetensors(join(folder, "resnet.safetensors"))),
    ...program.extraFiles,
    classify: (pixels) => model.forward(pixels).logits,
  };
}

export async function loadWhisper(folder) {
  const programs = await Promise.all(
    ["encoder", "decoder"].map((part) => torch.export.load(join(folder, `whisper-${part}.pt2`))),
  );
  const [encoder, decoder] = programs.map((program) => program.module().requiresGrad_(false));
  const { answer, end } = programs[1].extraFiles;
  const tensors = await torch.loadSafetensors(join(folder, "whisper.safetensors"));
  function transcribe(samples) {
    const heard = encoder.forward(samples);
    for (let ids = tensors.prompt; ; ) {
      const next = decoder.forward(ids, heard).argmax(-1, true);
      if (next.item() === Number(end) || ids.size(1) === MOST_TOKENS) return ids.tolist()[0];
      ids = torch.cat([ids, next], 1);
    }
  }
  return { ...tensors, answer, encoder, decoder, transcribe };
}

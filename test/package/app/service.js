import { describeBackend, jit, ones, tensor, zeros } from "fulmen";
import { AutoModelForCausalLM, Tokenizer } from "fulmen/models";

const step = jit((x) => x.add(1));
const meanOfPositives = jit((x) => x.index(x.gt(0)).mean());
const pick = jit((x, rows) => x.index(rows));
const square = jit((x) => x.matmul(x).mean());

async function continued(folder, content) {
  const [model, tokenizer] = [
    await AutoModelForCausalLM.fromPretrained(folder),
    await Tokenizer.fromPretrained(folder),
  ];
  const chatTemplate = "{{ messages[0].content }}, or not";
  const prompt = tokenizer.applyChatTemplate([{ role: "user", content }], { chatTemplate });
  const tokens = model.generate(tensor([prompt], { dtype: "int64" }), { maxNewTokens: 3 });
  return tokenizer.decode(await tokens.dataAsync());
}

export async function answer(modelFolder) {
  let x = zeros([512, 1024]);
  for (let i = 0; i < 600; i++) x = step(x);
  const failure = await pick.async(x, tensor([512], { dtype: "int64" })).catch((error) => error);
  return {
    mean: meanOfPositives(x).item(),
    product: (await square.async(ones([512, 512]))).item(),
    text: await continued(modelFolder, "To be"),
    code: failure.code,
    backend: describeBackend(),
  };
}

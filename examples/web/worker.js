// Loads one model on one backend, and continues the prompts that the page sends.

import * as torch from "fulmen";
import { AutoModelForCausalLM, Tokenizer } from "fulmen/models";

const tell = (kind, fields) => postMessage({ kind, ...fields });

async function load(name, backend) {
  // The CPU's backend is chosen when it is first used. The build replaces the name of the hub's mirror.
  globalThis.FULMEN_ENV = { FULMEN_CPU: backend === "js" ? "js" : "wasm", HF_ENDPOINT: process.env.HF_ENDPOINT };
  const device = backend === "webgpu" ? "webgpu" : "cpu";
  const onProgress = (progress) => tell("progress", progress);
  const model = await AutoModelForCausalLM.fromPretrained(name, { device, dtype: "float32", onProgress });
  return { device, model, tokenizer: await Tokenizer.fromPretrained(name, { onProgress }) };
}

async function generate({ device, model, tokenizer }, { prompt, tokens, temperature }, signal) {
  tell("loaded", { backend: torch.describeBackend(device) });
  const ids = tokenizer.encode(prompt);
  const options = { maxNewTokens: Number(tokens), temperature: Number(temperature), signal };
  const [start, times] = [performance.now(), []];
  async function* timed() {
    for await (const token of model.generateStream(torch.tensor([ids], { dtype: "int64", device }), options)) {
      times.push(performance.now());
      yield token;
    }
  }
  try {
    for await (const text of tokenizer.decodeStream(timed(), ids)) {
      // The first two tokens wait for a compile each.
      const rate = times.length > 2 ? (1000 * (times.length - 2)) / (times.at(-1) - times[1]) : undefined;
      tell("text", { text, latency: times[0] - start, rate });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  tell("end", { count: times.length, wasStopped: signal.aborted });
}

let loaded;
let stopper;

self.onmessage = async ({ data }) => {
  if (data === "stop") return stopper.abort();
  stopper = new AbortController();
  try {
    loaded ??= await load(data.model.trim() || "./mixtral-small", data.backend);
    await generate(loaded, data, stopper.signal);
  } catch (error) {
    tell("failure", { message: error.message });
  }
};

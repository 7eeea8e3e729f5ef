import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { AutoModelForCausalLM, Tokenizer } from "../../dist/models/index.js";
import { folderWith, scratch } from "../support/folders.js";
import { node, root } from "../support/process.js";

/** As users run them: on whatever this machine has. */
const env = { FULMEN_CPU: "auto" };

function output(...args) {
  const { status, stdout, stderr } = node(args, { env });
  assert.equal(status, 0, stderr);
  return stdout;
}

const fulmen = (...args) => output("dist/cli/main.js", ...args);

test("the demo generates, and says what that took", () => {
  assert.match(
    output("examples/generate.js", "--tokens", "4"),
    /^To be, or nothing but a\n.*tokens a second; 2 compiles.*backend: /s,
  );
});

test("a model is trained and saved, and the command generates from it", (t) => {
  const folder = scratch(t);
  const text = output("examples/train.js", "docs/architecture.md", folder, "--steps", "20", "--width", "16");
  const [, first, last] = /loss (\S+) -> (\S+)\n\nROMEO:/.exec(text);
  assert.ok(last < first - 0.3, text);
  assert.match(fulmen("generate", folder, "A kernel", "--max-new-tokens", "3"), /^A kernel.+\n$/s);
});

test("a model is fine-tuned, and its adapters are saved under the names that peft reads", async (t) => {
  const folder = scratch(t);
  const text = join(folder, "text.txt");
  writeFileSync(text, "Pack my box with five dozen liquor jugs. ".repeat(9));
  const settings = ["--model", "examples/mixtral-small", "--steps", "12", "--length", "16"];
  const [, first, last] = /loss (\S+) -> (\S+)/.exec(output("examples/fine-tune.js", text, folder, ...settings));
  assert.ok(last < first - 0.5, `${first} -> ${last}`);
  const adapters = await torch.loadSafetensors(join(folder, "adapter_model.safetensors"));
  assert.ok(adapters["base_model.model.model.layers.1.self_attn.v_proj.lora_B.weight"].any().item());
  assert.ok(Object.keys(adapters).every((name) => /\.lora_[AB]\.weight$/.test(name)));
});

test("the recommender learns, with one compile", () => {
  assert.match(output("examples/recommender.js", "150"), /^accuracy (0\.9[5-9]|1\.00), compiles 1\n/);
});

test("the transcriber names a file that is no WAV, before it loads a model", () => {
  const { status, stderr } = node(["examples/transcribe.js", "README.md"]);
  assert.deepEqual([status, stderr], [1, "README.md can't be read as a WAV file: Not a WAV file\n"]);
});

test("per-example gradients find the wrong label", () => {
  assert.match(output("examples/per-example-gradients.js"), /example 17:/);
});

/** Starts the server, and gives a function that sends it a query. */
async function serve(t, ...args) {
  const server = spawn(process.execPath, ["examples/server.js", "--port", "0", ...args], {
    cwd: root,
    env: { ...process.env, ...env },
  });
  t.after(() => server.kill());
  const address = String((await once(server.stdout, "data"))[0]).trim();
  return (query) => fetch(`${address}?${new URLSearchParams(query)}`);
}

test("the server streams to several clients, and survives bad and dropped requests", async (t) => {
  const ask = await serve(t);
  const endless = (await ask({ prompt: "ROMEO:", tokens: 2000 })).body.getReader();
  await endless.read();
  const [good, bad] = await Promise.all([
    ask({ prompt: "To be, or not", tokens: 3 }),
    ask({ prompt: "a", temperature: "hot" }),
  ]);
  await endless.cancel();
  assert.deepEqual([await good.text(), bad.status], ["hing but", 400]);
  assert.match(await bad.text(), /temperature must be/);
  assert.equal(await (await ask({ prompt: "To be, or not", tokens: 2 })).text(), "hing");
});

test("the server keeps the start token of a prompt that is too long for its model", async (t) => {
  const file = JSON.parse(readFileSync(join(root, "examples/mixtral-small/tokenizer.json"), "utf8"));
  file.post_processor.single.unshift({ SpecialToken: { id: "!", type_id: 0 } });
  const folder = folderWith(t, { "tokenizer.json": file });
  torch.manualSeed(0);
  const sizes = { vocabSize: 512, hiddenSize: 16, numHiddenLayers: 2, numAttentionHeads: 4, maxPositionEmbeddings: 8 };
  const model = AutoModelForCausalLM.fromConfig({ modelType: "gpt2", initializerRange: 0.4, ...sizes }).eval();
  await model.savePretrained(folder);
  const tokenizer = await Tokenizer.fromPretrained(folder);
  const answerTo = (text) => {
    const ids = torch.tensor([tokenizer.encode(text, { addSpecialTokens: false })], { dtype: "int64" });
    return tokenizer.decode(model.generate(ids, { maxNewTokens: 4 }).narrow(1, 4, 4));
  };
  assert.notEqual(answerTo("! be be be"), answerTo(" be be be be"));
  const ask = await serve(t, "--model", folder);
  assert.equal(await (await ask({ prompt: " be".repeat(30) })).text(), answerTo("! be be be"));
});

test("the command names what is wrong with its arguments", () => {
  const faults = [
    [["train"], /no command "train"/],
    [["generate", "absent", "Hello"], /absent: there is no such folder/],
    [["generate", "examples/mixtral-small", "Hello", "--top-k", "many"], /--top-k must be a number/],
    [["generate", "examples/mixtral-small", "Hello", "--dtype", "int8"], /int8/],
    [["generate", "examples/mixtral-small", "Hello", "--device", "cuda:99"], /CUDA is not available|no device cuda:99/],
  ];
  for (const [args, message] of faults) {
    const { status, stderr } = node(["dist/cli/main.js", ...args], { env: { HF_HUB_OFFLINE: "1" } });
    assert.ok(status > 0 && message.test(stderr) && !stderr.includes("    at "), stderr);
  }
});

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { AutoModelForCausalLM, Tokenizer } from "../../dist/models/index.js";
import { folderWith, scratch } from "../support/folders.js";
import { filesIn, mockHub, useVariables } from "../support/hub.js";
import { root } from "../support/process.js";

const SMALL = filesIn(join(root, "examples/mixtral-small"));
const TEMPLATE =
  "{% for m in messages %}{{ m.role | upper }}:\n{{ m.content }}\n\n{% endfor %}{{ 'ROMEO:\\n' if add_generation_prompt }}";
const HAS_SCRIPT = /util-linux/.test(spawnSync("script", ["--version"], { encoding: "utf8" }).stdout ?? "");

function start(t, command, args, env) {
  const child = spawn(command, args, { cwd: root, env: { ...process.env, FULMEN_CPU: "js", ...env } });
  t.after(() => child.kill());
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  return { child, seen, ended: once(child, "close").then(([status]) => ({ status, ...seen })) };
}

function fulmen(t, args, input = "") {
  const { child, ended } = start(t, process.execPath, ["dist/cli/main.js", ...args]);
  child.stdin.end(input);
  return ended;
}

/** The folder of a random model, whose answers depend on all that it has read. */
async function chatty(t, maxPositionEmbeddings = 256) {
  const folder = folderWith(t, { "tokenizer.json": SMALL["tokenizer.json"], "chat_template.jinja": TEMPLATE });
  const sizes = { vocabSize: 512, hiddenSize: 16, intermediateSize: 8, numHiddenLayers: 1, numAttentionHeads: 2 };
  torch.manualSeed(0);
  const config = { modelType: "llama", initializerRange: 0.4, eosTokenId: [], maxPositionEmbeddings, ...sizes };
  await AutoModelForCausalLM.fromConfig(config).savePretrained(folder);
  return folder;
}

const user = (content) => ({ role: "user", content });

/** What the library answers, with four tokens. */
async function answerTo(folder, messages) {
  const tokenizer = await Tokenizer.fromPretrained(folder);
  const model = await AutoModelForCausalLM.fromPretrained(folder);
  const prompt = tokenizer.applyChatTemplate(messages, { addGenerationPrompt: true });
  const tokens = model.generate(torch.tensor([prompt], { dtype: "int64" }), { maxNewTokens: 4 });
  return tokenizer.decode(tokens.narrow(1, prompt.length, 4));
}
const BRIEFLY = ["--max-new-tokens", "4"];

test("through a pipe each line is answered, with the conversation so far", async (t) => {
  const folder = await chatty(t);
  const messages = [{ role: "system", content: "Speak" }, user("O Romeo")];
  const first = await answerTo(folder, messages);
  const second = await answerTo(folder, [...messages, { role: "assistant", content: first }, user("Why?")]);
  assert.notEqual(second, await answerTo(folder, [messages[0], user("Why?")]));
  const { status, stdout } = await fulmen(t, ["chat", folder, "--system", "Speak", ...BRIEFLY], "O Romeo\r\n\r\nWhy?");
  assert.deepEqual([status, stdout], [0, `${first}\n${second}\n`]);
});

test("the oldest turns make room when the model's context is full", async (t) => {
  const folder = await chatty(t, 32);
  const { stdout, stderr } = await fulmen(t, ["chat", folder, ...BRIEFLY], "O Romeo\nWhy?\n");
  assert.equal(stdout, `${await answerTo(folder, [user("O Romeo")])}\n${await answerTo(folder, [user("Why?")])}\n`);
  assert.match(stderr, /forgets the oldest 2 messages/);
});

test("a model is named, keeps to its own settings, and is not downloaded for a chat that it can't hold", async (t) => {
  const hub = await mockHub(t);
  useVariables(t, { HF_ENDPOINT: hub.url, HF_HOME: scratch(t) });
  hub.publish("someone/small", { ...SMALL, "generation_config.json": '{"max_new_tokens": 3}' }, "v1");
  const refused = await fulmen(t, ["chat", "someone/small", "--revision", "v1"]);
  assert.match(`${refused.status} ${refused.stderr}`, /^1 .*fulmen chat: someone\/small: .*no chat template/s);
  assert.ok(!hub.downloaded().includes("model.safetensors"));
  const { stdout, stderr } = await fulmen(t, ["generate", "someone/small", "To be, or not", "--revision", "v1"]);
  assert.equal(stdout, "To be, or nothing but\n");
  assert.match(stderr, /model.safetensors .* of 2.94 MB/);
});

test("in a terminal Ctrl-C stops an answer, and Ctrl-D the chat", {
  skip: !HAS_SCRIPT,
  timeout: 240_000,
}, async (t) => {
  const command = '"$NODE" dist/cli/main.js chat "$FOLDER" --max-new-tokens 1000000';
  const env = { NODE: process.execPath, FOLDER: await chatty(t), TERM: "xterm" };
  const { child, seen, ended } = start(t, "script", ["-qec", command, "/dev/null"], env);
  async function type(keys, answer) {
    seen.stdout = "";
    child.stdin.write(keys);
    while (!answer.test(seen.stdout)) await once(child.stdout, "data");
  }
  await type("", /> /);
  for (const message of ["O Romeo", "Why?"]) {
    await type(`${message}\r`, /\n.*[a-z]/s);
    await type("\x03", /J> /);
  }
  child.stdin.write("\x04");
  assert.equal((await ended).status, 0);
});

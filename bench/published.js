// Published models in float32: the time to load, the first call and the steady speed, beside PyTorch's with --python
// and ONNX Runtime's with --onnx. Other arguments pick rows by name. Each run is a new process, and a first one downloads the model.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import * as torch from "fulmen";
import { AutoModelForCausalLM, SentenceTransformer, Tokenizer } from "fulmen/models";
import { loadResnet, loadWhisper } from "../test/published/programs.js";
import { figure, options, positionals, scratch, time } from "./harness.js";
import { steadyTime } from "./steady.js";

const [NEW_TOKENS, ROUNDS] = [64, 5];
const PROMPT = "Explain in a few sentences why thunder is heard long after the lightning is seen.";
const TEXTS = Array.from({ length: 32 }, (_, i) => `${PROMPT} `.repeat(1 + (i % 4)).trim());

/** `peer` names a function of published.py, which gets the model's name and `input`. `load` gives the call to time. */
const generating = (name) => ({
  name,
  work: `${NEW_TOKENS} tokens`,
  peer: "generating",
  input: { prompt: PROMPT, tokens: NEW_TOKENS },
  async load() {
    const tokenizer = await Tokenizer.fromPretrained(name);
    const model = await AutoModelForCausalLM.fromPretrained(name, { dtype: "float32" });
    const settings = { maxNewTokens: NEW_TOKENS, minNewTokens: NEW_TOKENS, doSample: false };
    return () => model.generate(tokenizer.encodeBatch([PROMPT]).ids, settings).data();
  },
});

const embedding = (name) => ({
  name,
  work: `${TEXTS.length} texts`,
  peer: "embedding",
  input: { texts: TEXTS },
  async load() {
    const model = await SentenceTransformer.fromPretrained(name, { dtype: "float32" });
    return () => model.encode(TEXTS).data();
  },
});

/** `--exported` names the folder that test/published/export.py wrote. Both sides run the programs in it. */
const exported = (name, work, peer, load) => ({ name, work, peer, input: { folder: options.exported }, load });

const classifying = exported("microsoft/resnet-50", "1 image", "classifying", async () => {
  const { classify, pixels } = await loadResnet(options.exported);
  return () => classify(pixels).data();
});

const transcribing = exported("openai/whisper-tiny", "1 recording", "transcribing", async () => {
  const { transcribe, samples } = await loadWhisper(options.exported);
  return () => transcribe(samples);
});

const ROWS = [
  generating("openai-community/gpt2"),
  generating("HuggingFaceTB/SmolLM2-135M-Instruct"),
  embedding("sentence-transformers/all-MiniLM-L6-v2"),
  ...(options.exported ? [classifying, transcribing] : []),
];

const IN_ONNX = /gpt2|MiniLM|resnet/;

/** Milliseconds, in this process. */
async function measure(row) {
  const start = performance.now();
  const call = await row.load();
  torch.synchronize();
  const [load, first] = [performance.now() - start, time(call)];
  torch.finishCompiling();
  time(call);
  torch.finishCompiling();
  return { load, first, steady: await steadyTime(call) };
}

function elsewhere(program, script, args, env) {
  const output = execFileSync(program, [fileURLToPath(new URL(script, import.meta.url)), ...args], {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  return JSON.parse(output);
}

/** Each side's run of median speed. They take turns, since a shared host's speed drifts by more than they differ. */
function inTurns(sides) {
  const rounds = Array.from({ length: ROUNDS }, () => sides.map((side) => side()));
  return sides.map((_, i) => rounds.map((round) => round[i]).sort((a, b) => a?.steady - b?.steady)[ROUNDS >> 1]);
}

function compare(row) {
  const ours = (env) =>
    elsewhere(process.execPath, "published.js", process.argv.slice(2), { BENCH_ROW: row.name, ...env });
  // With the files in the cache, neither side waits for the network.
  const [offline, kernels] = [{ HF_HUB_OFFLINE: "1" }, { FULMEN_CACHE_DIR: scratch() }];
  const cold = ours(kernels);
  const task = [row.peer, row.name, JSON.stringify(row.input)];
  const theirs = (env) => elsewhere(options.python, "published.py", [options.device, ...task], env);
  if (options.python) theirs();
  const [warm, onnx, peer] = inTurns([
    () => ours({ ...kernels, ...offline }),
    () =>
      options.onnx &&
      IN_ONNX.test(row.name) &&
      elsewhere(process.execPath, "onnx.js", [options.onnx, ...task], offline),
    () => options.python && theirs(offline),
  ]);
  const seconds = (milliseconds) => figure(milliseconds / 1000);
  return {
    work: row.work,
    "load s": seconds(warm.load),
    "first call s, no kernels cached": seconds(cold.first),
    "first call s": seconds(warm.first),
    "steady ms": figure(warm.steady),
    ...(peer && {
      "PyTorch load s": seconds(peer.load),
      "PyTorch first call s": seconds(peer.first),
      "PyTorch steady ms": figure(peer.steady),
    }),
    ...(onnx && { "ONNX Runtime steady ms": figure(onnx.steady) }),
  };
}

if (process.env.BENCH_ROW) {
  console.log(JSON.stringify(await measure(ROWS.find(({ name }) => name === process.env.BENCH_ROW))));
} else {
  const chosen = ROWS.filter(({ name }) => positionals.length === 0 || positionals.some((part) => name.includes(part)));
  for (const row of chosen) console.log(row.name, compare(row));
}

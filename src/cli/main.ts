#!/usr/bin/env node

import { createRequire } from "node:module";

const USAGE = `Usage: fulmen <command>

  generate MODEL PROMPT    stream the text that continues a prompt
  chat MODEL               answer each line of standard input
      --system TEXT            the chat's system message
    MODEL is a Hugging Face folder, or a name on the hub such as openai-community/gpt2. Both commands take:
      --revision REVISION      a branch, tag or commit on the hub
      --device DEVICE          cpu (the default), cuda or cuda:N
      --dtype DTYPE            cast the weights, for instance to float32
      --max-new-tokens N       by default the model's own, or else 200, and 1024 in a chat
      --temperature T, --top-k K, --top-p P
                               draw tokens at random; by default the model's settings hold,
                               and --temperature 0 takes the likeliest
      --seed N                 for those draws
  doctor                   try the compilers, the GPUs and the cache; exit with 1 if something fails
  cache [clear]            show the cache of compiled kernels, or empty it`;

const COMMANDS = new Map<string, () => Promise<{ run(args: string[]): unknown }>>([
  ["generate", () => import("./generate.js")],
  ["chat", () => import("./chat.js")],
  ["doctor", () => import("./doctor.js")],
  ["cache", () => import("./cache.js")],
]);

// The reader of a pipe may leave early, as `head` does.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

const [name, ...args] = process.argv.slice(2);
const command = COMMANDS.get(name);
if ([name, ...args].some((word) => word === "--help" || word === "-h") || name === "help") console.log(USAGE);
else if (name === "--version") console.log(createRequire(import.meta.url)("../../package.json").version);
else if (!command) {
  console.error(name ? `fulmen: there is no command ${JSON.stringify(name)}\n\n${USAGE}` : USAGE);
  process.exitCode = 2;
} else {
  try {
    await (await command()).run(args);
  } catch (error) {
    console.error(`fulmen ${name}: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}

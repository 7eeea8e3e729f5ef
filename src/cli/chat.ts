// A conversation: each line of standard input is a message, and standard output has the answers alone.

import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { UsageError } from "../base/errors.js";
import type { Message } from "../models/index.js";
import { MODEL_OPTIONS, Speaker } from "./speaker.js";

const USUAL_TOKENS = 1024;

class Conversation {
  /** The user's messages and their answers, in turns. */
  #turns: Message[] = [];
  #answering: AbortController | undefined;

  constructor(
    readonly speaker: Speaker,
    readonly opening: readonly Message[],
  ) {}

  /** Prints the answer to `text`. If that fails, the conversation stays as it was. */
  async answer(text: string): Promise<void> {
    const { model, tokenizer } = this.speaker;
    const limit = this.speaker.limit(USUAL_TOKENS);
    const [turns, prompt] = this.#latest([...this.#turns, { role: "user", content: text }], limit);
    // A model that was tuned to chat may still name only the end token that it had before.
    const eosTokenId = [...(model.generationConfig.eosTokenId ?? []), tokenizer.eosTokenId ?? -1];
    this.#answering = new AbortController();
    const { signal } = this.#answering;
    let content = "";
    try {
      for await (const piece of tokenizer.decodeStream(this.speaker.continue(prompt, limit, { eosTokenId, signal }))) {
        content += piece;
        process.stdout.write(piece);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#answering = undefined;
    }
    process.stdout.write("\n");
    this.#turns = [...turns, { role: "assistant", content }];
  }

  /** Cuts the answer short, and says whether there was one. */
  interrupt(): boolean {
    this.#answering?.abort();
    return this.#answering !== undefined;
  }

  /** As many of the latest turns as leave room for an answer in the model's context, and their tokens. */
  #latest(all: Message[], limit: number): [Message[], number[]] {
    const context = this.speaker.model.config.maxPositionEmbeddings;
    for (let start = 0; ; start += 2) {
      const turns = all.slice(start);
      const prompt = this.speaker.tokenizer.applyChatTemplate([...this.opening, ...turns], {
        addGenerationPrompt: true,
      });
      if (turns.length > 1 && prompt.length + Math.min(limit, context / 4) > context) continue;
      if (start > 0) console.error(`(the model reads ${context} tokens, so it forgets the oldest ${start} messages)`);
      return [turns, prompt];
    }
  }
}

export async function run(args: string[]): Promise<void> {
  const options = { ...MODEL_OPTIONS, system: { type: "string" } } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (positionals.length !== 1)
    throw new UsageError(
      "it takes a model's folder or name, and reads messages from standard input; see fulmen --help",
    );

  const opening = values.system === undefined ? [] : [{ role: "system", content: values.system }];
  const speaker = await Speaker.load(positionals[0], values, (tokenizer) =>
    tokenizer.applyChatTemplate([...opening, { role: "user", content: "Hello" }]),
  );
  const conversation = new Conversation(speaker, opening);

  const isTerminal = process.stdin.isTTY;
  const lines = createInterface({ input: process.stdin, output: isTerminal ? process.stderr : undefined });
  let isOpen = true;
  lines.on("SIGINT", () => conversation.interrupt() || lines.close()).on("close", () => (isOpen = false));
  if (isTerminal) console.error("Ctrl-C stops an answer, and Ctrl-D ends the chat.");
  lines.prompt();
  try {
    for await (const line of lines) {
      try {
        if (line.trim()) await conversation.answer(line);
      } catch (error) {
        if (!isTerminal) throw error;
        console.error(`fulmen chat: ${(error as Error).message}`);
      }
      if (isOpen) lines.prompt();
    }
    if (isTerminal) console.error();
  } finally {
    lines.close();
  }
}

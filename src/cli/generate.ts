import { parseArgs } from "node:util";
import { UsageError } from "../base/errors.js";
import { MODEL_OPTIONS, Speaker } from "./speaker.js";

const USUAL_TOKENS = 200;

export async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: MODEL_OPTIONS, allowPositionals: true });
  const [folderOrId, ...words] = positionals;
  const text = words.join(" ");
  if (!folderOrId || !text) throw new UsageError("it takes a model's folder or name, and a prompt; see fulmen --help");

  const speaker = await Speaker.load(folderOrId, values);
  const prompt = speaker.tokenizer.encode(text);
  const tokens = speaker.continue(prompt, speaker.limit(USUAL_TOKENS));
  process.stdout.write(text);
  for await (const piece of speaker.tokenizer.decodeStream(tokens, prompt)) process.stdout.write(piece);
  process.stdout.write("\n");
}

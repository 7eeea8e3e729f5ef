// Streams a language model's text over HTTP. Requests take turns token by token, and one that is dropped stops.
//
//   node examples/server.js [--port 8080] [--device cuda] [--model FOLDER_OR_NAME]
//   curl -N 'http://127.0.0.1:8080/?prompt=ROMEO:&tokens=200&temperature=0.8'

import { createServer } from "node:http";
import { parseArgs } from "node:util";
import * as torch from "fulmen";
import { AutoModelForCausalLM, Tokenizer } from "fulmen/models";

const MOST_TOKENS = 2048;

const { values } = parseArgs({
  options: { port: { type: "string", default: "8080" }, device: { type: "string" }, model: { type: "string" } },
});
const folder = values.model ?? new URL("mixtral-small", import.meta.url);
const model = await AutoModelForCausalLM.fromPretrained(folder, { device: values.device });
const tokenizer = await Tokenizer.fromPretrained(folder);
// Rotary embeddings go on for ever, but a table of positions, as GPT-2 has, ends.
const positions = model.config.ropeTheta === undefined ? model.config.maxPositionEmbeddings : Infinity;

async function answer(request, response) {
  const query = new URL(request.url, "http://localhost").searchParams;
  const wanted = Math.min(Number(query.get("tokens") ?? 100), MOST_TOKENS);
  if (!Number.isInteger(wanted) || wanted < 0) throw new RangeError("tokens must be a whole number, 0 or more");
  // A long prompt loses its beginning, but not the start token.
  const maxLength = Math.min(positions - Math.min(wanted, Math.floor(positions / 2)), MOST_TOKENS);
  const prompt = tokenizer.encode(query.get("prompt") ?? "", { maxLength, truncationSide: "left" });
  const dropped = new AbortController();
  response.on("close", () => dropped.abort());
  const tokens = model.generateStream(torch.tensor([prompt], { dtype: "int64" }), {
    maxNewTokens: Math.min(wanted, positions - prompt.length),
    temperature: Number(query.get("temperature") ?? 0),
    signal: dropped.signal,
  });
  for await (const text of tokenizer.decodeStream(tokens, prompt)) response.write(text);
}

const server = createServer((request, response) => {
  response.setHeader("content-type", "text/plain; charset=utf-8");
  answer(request, response).then(
    () => response.end(),
    (error) => (response.headersSent ? response.destroy() : response.writeHead(400).end(`${error.message}\n`)),
  );
});
server.listen(Number(values.port), "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));

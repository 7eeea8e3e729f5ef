// Text from tokens that come one at a time. A token may end inside a character, and how it reads can depend on the one
// before it, as a leading space does. So each is decoded together with those of the piece before.

/** What the bytes of an unfinished character decode to. */
const UNFINISHED = "\uFFFD";

export class TextStream {
  readonly #decode: (tokens: readonly number[]) => string;
  #context: readonly number[];
  #fresh: number[] = [];
  /** What the reader has of the text of both. A prompt may have left it with an unfinished character. */
  #shown: string;

  /** All tokens must have text: a run of those that `decode` skips would be no context. */
  constructor(decode: (tokens: readonly number[]) => string, prompt: readonly number[]) {
    this.#decode = decode;
    this.#context = prompt;
    this.#shown = decode(prompt);
  }

  /** The whole characters that `token` adds. */
  push(token: number): string {
    this.#fresh.push(token);
    const text = this.#text();
    if (text.endsWith(UNFINISHED)) return this.#show(text.slice(0, -1));
    const piece = this.#show(text);
    [this.#context, this.#fresh] = [this.#fresh, []];
    this.#shown = this.#text();
    return piece;
  }

  /** What was held back. */
  flush(): string {
    return this.#show(this.#text());
  }

  #text(): string {
    return this.#decode([...this.#context, ...this.#fresh]);
  }

  #show(text: string): string {
    let same = 0;
    while (same < text.length && text[same] === this.#shown[same]) same++;
    if (same < text.length) this.#shown = text;
    return text.slice(same);
  }
}

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { Tokenizer } from "../../dist/models/index.js";
import { folderWith } from "../support/folders.js";
import { root } from "../support/process.js";

const BYTE_LEVEL = JSON.parse(readFileSync(join(root, "examples/mixtral-small/tokenizer.json"), "utf8"));

const vocabOf = (pieces) => Object.fromEntries(pieces.map((piece, id) => [piece, id]));
const specials = (pieces) => pieces.map((content, id) => ({ id, content, special: true, normalized: false }));
const frame = (...parts) => ({
  type: "TemplateProcessing",
  single: parts.map((id) => (id === "A" ? { Sequence: { id, type_id: 0 } } : { SpecialToken: { id, type_id: 0 } })),
});

const BYTES = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
/** As Llama's first one: `<s>` is 1, `</s>` 2, `▁` 3, `a` 4, `b` 5, `▁a` 6 and `▁b` 7. */
const LLAMA = {
  added_tokens: specials(["<unk>", "<s>", "</s>"]),
  normalizer: {
    type: "Sequence",
    normalizers: [
      { type: "Prepend", prepend: "▁" },
      { type: "Replace", pattern: { String: " " }, content: "▁" },
    ],
  },
  post_processor: frame("<s>", "A"),
  decoder: {
    type: "Sequence",
    decoders: [
      { type: "Replace", pattern: { String: "▁" }, content: " " },
      { type: "ByteFallback" },
      { type: "Fuse" },
      { type: "Strip", content: " ", start: 1, stop: 0 },
    ],
  },
  model: {
    ...{ type: "BPE", unk_token: "<unk>", byte_fallback: true, merges: ["▁ a", "▁ b"] },
    vocab: vocabOf(["<unk>", "<s>", "</s>", "▁", "a", "b", "▁a", "▁b", ...BYTES]),
  },
};

const BERT_SPECIALS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"];
const BERT = {
  added_tokens: specials(BERT_SPECIALS),
  normalizer: { type: "BertNormalizer", clean_text: true, handle_chinese_chars: true, lowercase: true },
  pre_tokenizer: { type: "BertPreTokenizer" },
  post_processor: frame("[CLS]", "A", "[SEP]"),
  decoder: { type: "WordPiece", prefix: "##" },
  model: {
    ...{ type: "WordPiece", unk_token: "[UNK]", continuing_subword_prefix: "##" },
    vocab: vocabOf([...BERT_SPECIALS, "a", "b", "c", "ασ", "𠀀"]),
  },
};

const open = (t, main, others = {}) => Tokenizer.fromPretrained(folderWith(t, { "tokenizer.json": main, ...others }));
const configured = (t, main, config) => open(t, main, { "tokenizer_config.json": config });
const rowsOf = ({ ids, attentionMask }) => [ids, attentionMask].map((rows) => rows.to("int32").tolist());

async function piecesOf(tokenizer, ...args) {
  const pieces = [];
  for await (const piece of tokenizer.decodeStream(...args)) pieces.push(piece);
  return pieces;
}

test("special tokens can be left out or shown, and stay when a text is cut", async (t) => {
  const bert = await open(t, BERT);
  assert.deepEqual(bert.encode("a b c"), [1, 4, 5, 6, 2]);
  assert.deepEqual(bert.encode("a b c", { addSpecialTokens: false }), [4, 5, 6]);
  assert.deepEqual(bert.encode("a b c", { maxLength: 4 }), [1, 4, 5, 2]);
  assert.deepEqual(bert.encode("a b c", { maxLength: 4, truncationSide: "left" }), [1, 5, 6, 2]);
  assert.deepEqual(bert.encode("a b c", { maxLength: 2, truncationSide: "left" }), [1, 2]);
  assert.throws(() => bert.encode("a", { maxLength: 1 }), /each text gets 2 special tokens/);
  assert.throws(() => bert.encode("a", { add_special_tokens: false }), /add_special_tokens/);
  assert.equal(bert.decode([1, 4, 99, 2], { skipSpecialTokens: false }), "[CLS] a [SEP]");
  assert.throws(() => bert.decode([[4, 5]]), /a token is a whole number/);
});

test("a batch is padded with the pad token, else the end token, else 0", async (t) => {
  const batchOf = async (config, options) =>
    rowsOf((await configured(t, LLAMA, config)).encodeBatch(["a b", "b"], options));
  const ids = (second) => [[1, 6, 7], second];
  const mask = (second) => [[1, 1, 1], second];
  assert.deepEqual(await batchOf({}), [ids([1, 7, 0]), mask([1, 1, 0])]);
  assert.deepEqual(await batchOf({ eos_token: "</s>" }, { paddingSide: "left" }), [ids([2, 1, 7]), mask([0, 1, 1])]);
  const own = { eos_token: "</s>", pad_token: { content: "<s>" }, padding_side: "left" };
  assert.deepEqual(await batchOf(own), [ids([1, 1, 7]), mask([0, 1, 1])]);
  assert.deepEqual(await batchOf({ tokenizer_class: "LlamaTokenizerFast" }), [ids([2, 1, 7]), mask([0, 1, 1])]);
  assert.equal(`${(await batchOf({ truncation_side: "left" }, { maxLength: 2 }))[0]}`, "1,7,1,7");
  await assert.rejects(
    batchOf({ padding_side: "up" }),
    /tokenizer_config.json: padding_side must be "left" or "right"/,
  );

  const plain = await open(t, BYTE_LEVEL);
  assert.deepEqual(
    [plain.encodeBatch([]).ids.shape, plain.encodeBatch([""]).ids.shape],
    [
      [0, 0],
      [1, 0],
    ],
  );
  assert.throws(() => plain.encodeBatch("one text"), /texts must be/);
});

test("special tokens are found where older folders keep them", async (t) => {
  assert.equal((await open(t, BERT, { "config.json": { model_type: "bert" } })).padTokenId, 3);
  assert.equal((await open(t, { ...BERT, padding: { pad_token: "[PAD]" } })).padTokenId, 3);
  assert.equal((await open(t, BERT, { "special_tokens_map.json": { eos_token: "[SEP]" } })).eosTokenId, 2);
  const config = { eos_token: "</s>", added_tokens_decoder: { 264: { content: "<turn>", special: true } } };
  const llama = await configured(t, { ...LLAMA, added_tokens: [] }, config);
  assert.deepEqual(llama.encode("a</s><turn>"), [1, 6, 2, 264]);
  assert.equal(llama.decode([6, 2, 264]), "a");
});

// The tokens are those of transformers 5.
test("the config's settings come before the file's", async (t) => {
  const tokensOf = async (config, model_type) =>
    (await open(t, LLAMA, { "tokenizer_config.json": config, "config.json": { model_type } })).encode("a</s>b");
  const llama = { tokenizer_class: "LlamaTokenizer" };
  assert.deepEqual(await tokensOf(llama, "llama"), [1, 6, 2, 5]);
  assert.deepEqual(await tokensOf({ ...llama, legacy: true }, "llama"), [1, 6, 2, 7]);
  assert.deepEqual(await tokensOf(llama, "mistral"), [1, 6, 2, 7]);
  const cased = await configured(t, BERT, { tokenizer_class: "BertTokenizer", do_lower_case: false });
  assert.deepEqual(cased.encode("a A"), [1, 4, 0, 2]);
  const spaced = await configured(t, BYTE_LEVEL, { tokenizer_class: "GPT2Tokenizer", add_prefix_space: true });
  assert.deepEqual(spaced.encode("be"), [304]);
});

test("letters, digits and spaces are those of Unicode", async (t) => {
  assert.deepEqual((await open(t, BERT)).encode("ΑΣ a𠀀𠀀"), [1, 7, 4, 8, 8, 2]);
  const model = { type: "WordLevel", unk_token: "?", vocab: vocabOf(["?", "né", "٣", "!", "▁né"]) };
  const split = async (pre_tokenizer, text) => (await open(t, { model, pre_tokenizer })).encode(text);
  assert.deepEqual(await split({ type: "Whitespace" }, "né! x"), [1, 3, 0]);
  assert.deepEqual(await split({ type: "WhitespaceSplit" }, "né\u0085né\uFEFF"), [1, 0]);
  assert.deepEqual(await split({ type: "Digits", individual_digits: true }, "né٣٣"), [1, 2, 2]);
  assert.deepEqual(await split({ type: "Punctuation", behavior: "Isolated" }, "né!!"), [1, 3, 3]);
  assert.deepEqual(await split({ type: "Metaspace", replacement: "▁" }, "né né"), [4, 4]);
});

test("a stream ends the prompt's character, and keeps a space after any number of special tokens", async (t) => {
  const [plain, llama] = [await open(t, BYTE_LEVEL), await open(t, LLAMA)];
  const storm = plain.encode("🌩");
  assert.deepEqual(await piecesOf(plain, storm.slice(2), storm.slice(0, 2)), ["🌩"]);
  assert.deepEqual(await piecesOf(plain, storm.slice(0, 2)), ["\uFFFD"]);
  assert.deepEqual(await piecesOf(plain, plain.encode("a"), plain.encode("\uFFFD")), ["a"]);
  const ends = new Array(20).fill(2);
  assert.deepEqual(await piecesOf(llama, [7, ...ends, 6], [1, 6, ...ends]), [" b", " a"]);
  assert.deepEqual(await piecesOf(llama, [7, 2], [1], { skipSpecialTokens: false }), [" b", "</s>"]);
});

test("wherever a text is cut, its stream is the rest of it in whole characters", async (t) => {
  const texts = fc.array(fc.constantFrom("a", "b", " ", "é", "中", "🌩", "\n")).map((parts) => parts.join(""));
  for (const tokenizer of [await open(t, BYTE_LEVEL), await open(t, LLAMA)]) {
    const property = fc.asyncProperty(texts, fc.nat(), async (text, position) => {
      const ids = tokenizer.encode(text);
      const prompt = ids.slice(0, position % (ids.length + 1));
      const pieces = await piecesOf(tokenizer, ids.slice(prompt.length), prompt);
      assert.equal(tokenizer.decode(prompt).replace(/\uFFFD$/, "") + pieces.join(""), text);
      assert.ok(pieces.every((piece) => piece !== "" && piece.isWellFormed()));
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  }
});

test("any tokens stream as they decode", async (t) => {
  const tokenizer = await open(t, LLAMA);
  const tokens = fc.array(fc.oneof(fc.nat(7), fc.nat(270)), { maxLength: 30 });
  const property = fc.asyncProperty(tokens, async (ids) =>
    assert.equal((await piecesOf(tokenizer, ids)).join(""), tokenizer.decode(ids)),
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

const HELLO = [{ role: "user", content: "a" }];
const textOf = (tokenizer, options, messages = HELLO) =>
  tokenizer.applyChatTemplate(messages, { tokenize: false, ...options });

test("a template has the special tokens, and its text gets no more of them", async (t) => {
  const chat_template =
    "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}{{ 'b' if add_generation_prompt }}";
  const llama = await configured(t, LLAMA, { bos_token: { content: "<s>" }, eos_token: "</s>", chat_template });
  assert.deepEqual(llama.applyChatTemplate(HELLO), [1, 6, 2]);
  assert.deepEqual(llama.applyChatTemplate(HELLO, { addGenerationPrompt: true }), [1, 6, 2, 7]);
  const code = "{{ bos_token }} {% if %} $& ";
  assert.equal(textOf(llama, { continueFinalMessage: true }, [{ role: "assistant", content: code }]), `<s>${code}`);
  const trimming = { continueFinalMessage: true, chatTemplate: "{{ messages[0].content | trim }}." };
  assert.equal(textOf(llama, trimming, [{ role: "assistant", content: " a " }]), "a");
});

test("templates come from their own files, else the config, else chat_template.json", async (t) => {
  const named = ["default", "tool_use", "rag"].map((name) => ({ name, template: `${name} {{ tools | tojson }}` }));
  const json = { "chat_template.json": { chat_template: "json" } };
  const config = { ...json, "tokenizer_config.json": { chat_template: named } };
  const own = { ...config, "chat_template.jinja": "own\n", "additional_chat_templates/tool_use.jinja": "tools" };
  const [first, second, third] = await Promise.all([own, config, json].map((files) => open(t, LLAMA, files)));
  const tools = [{ name: "é", parameters: { n: 1 } }];
  assert.deepEqual([textOf(first), textOf(first, { tools }), textOf(third)], ["own", "tools", "json"]);
  assert.deepEqual(
    [textOf(second), textOf(second, { tools }), textOf(second, { chatTemplate: "rag" })],
    ["default null", 'tool_use [{"name": "é", "parameters": {"n": 1}}]', "rag null"],
  );
  assert.throws(() => textOf(second, { chatTemplate: "other" }), /no chat template is called "other".*"rag"/);
  const chatTemplate = "{{ mood }} {{ 'tool_calls' in messages[0] }} {{ documents[0].title }}";
  const options = { chatTemplate, variables: { mood: "calm" }, documents: [{ title: "T" }] };
  assert.match(textOf(first, options, [{ ...HELLO[0], tool_calls: undefined }]), /^calm false T$/i);
});

test("a template that was saved on Windows gives the same text", async (t) => {
  const source =
    "\uFEFF{% for m in messages %}\r\n  {% if true %}\r\n{{ m.role }}:\r\n  {% endif %}\r\n{% endfor %}\r\n";
  assert.equal(textOf(await open(t, LLAMA, { "chat_template.jinja": source })), "user:\n");
});

test("what is wrong with a conversation or a template is named", async (t) => {
  const withTemplate = (source) => open(t, LLAMA, { "chat_template.jinja": source });
  const [none, broken] = [await open(t, LLAMA), await withTemplate("{% if %}")];
  const strict = await withTemplate("{{ raise_exception('Roles must alternate') }}");
  assert.throws(() => textOf(none), /has no chat template/);
  assert.deepEqual(broken.encode("a"), [1, 6]);
  assert.throws(() => textOf(broken), /chat_template.jinja: the chat template can't be parsed/);
  assert.throws(() => textOf(strict), /fails on these messages: Roles must alternate/);
  for (const messages of ["Hello", []]) assert.throws(() => textOf(strict, {}, messages), /one or more messages/);
  for (const message of ["Hello", null, { role: "user", text: "a" }, { role: "user", content: 1 }])
    assert.throws(() => textOf(strict, {}, [message]), /message 0 must have a role and content/);
  await assert.rejects(withTemplate(Buffer.from("é", "latin1")), /chat_template.jinja: the file is not text in UTF-8/);
  await assert.rejects(configured(t, LLAMA, { chat_template: 1 }), /chat_template must be a string or a list/);
});

test("a folder without a usable tokenizer.json is refused with advice", async (t) => {
  const folder = folderWith(t, {});
  await assert.rejects(Tokenizer.fromPretrained(folder), /has no tokenizer.json$/);
  writeFileSync(join(folder, "tokenizer.model"), "pieces");
  await assert.rejects(Tokenizer.fromPretrained(folder), /only the older tokenizer.model.*save_pretrained/);
  await assert.rejects(open(t, { model: 1 }), /tokenizer.json: this is no tokenizer that can be used: it has no model/);
});

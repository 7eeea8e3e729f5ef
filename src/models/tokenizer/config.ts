// What a folder says of its tokenizer beside `tokenizer.json`, with what transformers assumes where it says nothing.

import { isPlainObject, type JsonObject, quote, refuse } from "../../internal.js";
import type { Folder, JsonFile } from "../folder.js";

/** The end of a text at which it is padded or cut. */
export type Side = "left" | "right";

export interface TokenizerConfig extends JsonFile {
  /** The class that transformers would use, as a key of `DEFAULTS` if it has one there. */
  readonly family: string;
  /** The special tokens that have a role, by names such as `eos_token`. */
  readonly named: Readonly<Record<string, string>>;
  /** Those and the other special tokens. */
  readonly special: readonly string[];
  readonly paddingSide: Side | undefined;
  readonly truncationSide: Side | undefined;
}

const END_OF_TEXT = "<|endoftext|>";
const SENTENCEPIECE = { bos_token: "<s>", eos_token: "</s>", unk_token: "<unk>" };
const ROBERTA = { ...SENTENCEPIECE, cls_token: "<s>", sep_token: "</s>", pad_token: "<pad>", mask_token: "<mask>" };

/** Older folders leave out what their class in transformers has by default. */
const DEFAULTS = new Map<string, JsonObject>([
  ["bert", { cls_token: "[CLS]", sep_token: "[SEP]", pad_token: "[PAD]", mask_token: "[MASK]", unk_token: "[UNK]" }],
  ["gpt2", { bos_token: END_OF_TEXT, eos_token: END_OF_TEXT, unk_token: END_OF_TEXT }],
  ["llama", { ...SENTENCEPIECE, padding_side: "left" }],
  ["qwen2", { eos_token: END_OF_TEXT, pad_token: END_OF_TEXT, unk_token: END_OF_TEXT }],
  ["roberta", ROBERTA],
  ["xlmroberta", ROBERTA],
]);

function familyOf(tokenizer: JsonObject, model: JsonObject): string {
  const type = String(model.model_type);
  // For these, transformers pays no heed to the class that a folder names.
  if (["mistral", "mixtral"].includes(type)) return "";
  if (type === "qwen2") return type;
  const name = tokenizer.tokenizer_class ?? model.tokenizer_class;
  if (typeof name === "string") return name.replace(/Tokenizer(Fast)?$/, "").toLowerCase();
  return type === "llama" ? "" : type.replace(/^qwen.*/, "qwen2").replace("-", "");
}

/** A token is written as its text, or as an object that has it. */
function textOf(token: unknown): string | undefined {
  const text = isPlainObject(token) ? token.content : token;
  return typeof text === "string" && text !== "" ? text : undefined;
}

export async function readTokenizerConfig(folder: Folder): Promise<TokenizerConfig> {
  const { name, fields: given } = (await folder.findJson("tokenizer_config.json")) ?? { name: folder.name, fields: {} };
  const family = familyOf(given, (await folder.findJson("config.json"))?.fields ?? {});
  const older = given.added_tokens_decoder ? undefined : await folder.findJson("special_tokens_map.json");
  const fields = { ...DEFAULTS.get(family), ...given, ...older?.fields };

  const extra = fields.extra_special_tokens ?? fields.additional_special_tokens;
  const roles = Object.entries(fields).filter(([role]) => role.endsWith("_token"));
  const named: Record<string, string> = {};
  for (const [role, token] of [...roles, ...Object.entries(isPlainObject(extra) ? extra : {})]) {
    const text = textOf(token);
    if (text) named[role] = text;
  }
  const others = [fields.extra_special_tokens, fields.additional_special_tokens].filter(Array.isArray).flat();
  const special = [...Object.values(named), ...others.flatMap((token) => textOf(token) ?? [])];

  function side(field: string): Side | undefined {
    const value = fields[field] ?? undefined;
    if (value === undefined || value === "left" || value === "right") return value;
    return refuse({ name }, `${field} must be "left" or "right", but is ${quote(value)}`);
  }
  return {
    name,
    fields,
    family,
    named,
    special,
    paddingSide: side("padding_side"),
    truncationSide: side("truncation_side"),
  };
}

// Chat templates: Jinja programs that write a conversation as the text that a model was trained on.

import type { Template } from "@huggingface/jinja";
import {
  describe,
  isPlainObject,
  param,
  quote,
  readText,
  refuse,
  type Settings,
  UsageError,
  UsageTypeError,
} from "../../internal.js";
import type { Folder, JsonFile } from "../folder.js";
import type { TokenizerConfig } from "./config.js";

/** One turn of a conversation. Its fields reach the template as they are, so they have its names, such as `tool_calls`. */
export interface Message {
  readonly role: string;
  readonly content?: string | readonly object[] | null;
  readonly [field: string]: unknown;
}

/** How a conversation is written out. */
export interface ChatOptions {
  /** Ends with what opens the assistant's turn. */
  readonly addGenerationPrompt?: boolean;
  /** Leaves the last message open, for the model to go on with. */
  readonly continueFinalMessage?: boolean;
  /** The JSON schemas of functions that the model may call. */
  readonly tools?: readonly object[];
  /** Texts that the model may cite. */
  readonly documents?: readonly object[];
  /** The name of one of the folder's templates, or a template to use instead. */
  readonly chatTemplate?: string;
  /** More variables for the template, such as `enable_thinking`. */
  readonly variables?: Readonly<Record<string, unknown>>;
  /** `false` gives the text instead of its tokens. */
  readonly tokenize?: boolean;
}

const object = param.kind<object>("a plain object", (given) => (isPlainObject(given) ? given : undefined));

export const CHAT_OPTIONS = [
  param.flag("addGenerationPrompt").or(false),
  param.flag("continueFinalMessage").or(false),
  param.listOf(object)("tools").or(null),
  param.listOf(object)("documents").or(null),
  param.text("chatTemplate").or(null),
  object("variables").or(null),
  param.flag("tokenize").or(true),
] as const;

const CALLER = "applyChatTemplate";
/** Follows the text of a message that is left open, to show where the template's own text begins. */
const OPEN_END = "\uE000open end\uE000";

/** It is parsed when first used, so that a template that can't be does not keep a tokenizer from loading. */
class ChatTemplate {
  #parsed: Template | undefined;

  constructor(
    readonly origin: string,
    readonly source: string,
  ) {}

  render(parse: (source: string) => Template, variables: Record<string, unknown>): string {
    try {
      // Python's Jinja reads every kind of line end as "\n".
      this.#parsed ??= parse(this.source.replace(/\r\n?/g, "\n"));
      return this.#parsed.render(variables);
    } catch (cause) {
      const fault = this.#parsed ? "fails on these messages" : "can't be parsed";
      throw new UsageError(`${this.origin}: the chat template ${fault}: ${(cause as Error).message}`, { cause });
    }
  }
}

/** A field `chat_template` is one template, or several with their names. */
function templatesIn(file: JsonFile | undefined): [string, ChatTemplate][] {
  const field = file?.fields.chat_template;
  if (!file || !field) return [];
  const pairs = Array.isArray(field)
    ? field.map((item) => [item?.name, item?.template])
    : Object.entries(isPlainObject(field) ? field : { default: field });
  return pairs.map(([name, source]) =>
    typeof name === "string" && typeof source === "string"
      ? [name, new ChatTemplate(file.name, source)]
      : refuse(file, `chat_template must be a string or a list of { name, template }, but is ${quote(field)}`),
  );
}

async function templateAt(folder: Folder, name: string, path: string): Promise<[string, ChatTemplate][]> {
  const source = await folder.find(path);
  return source ? [[name, new ChatTemplate(source.name, await readText(source))]] : [];
}

/** A message that calls a tool may have no content. */
const isMessage = (message: Message): boolean =>
  typeof message?.role === "string" &&
  (["string", "object"].includes(typeof message.content) || (message.content === undefined && "tool_calls" in message));

function checkMessages(messages: readonly Message[]): void {
  if (!Array.isArray(messages) || messages.length === 0)
    throw new UsageTypeError(`${CALLER}: expected a list of one or more messages, but got ${describe(messages)}`);
  const i = messages.findIndex((message) => !isMessage(message));
  if (i >= 0)
    throw new UsageTypeError(`${CALLER}: message ${i} must have a role and content, but is ${quote(messages[i])}`);
}

/** A folder's templates, by name. */
export class ChatTemplates {
  private constructor(
    readonly folder: string,
    readonly templates: ReadonlyMap<string, ChatTemplate>,
    readonly specialTokens: Readonly<Record<string, string>>,
    readonly parse: (source: string) => Template,
  ) {}

  /** Files of their own win over the config's field. A hub can't list a folder offline, so their names are fixed. */
  static async read(folder: Folder, config: TokenizerConfig): Promise<ChatTemplates> {
    let found = await templateAt(folder, "default", "chat_template.jinja");
    if (found.length > 0)
      found.push(...(await templateAt(folder, "tool_use", "additional_chat_templates/tool_use.jinja")));
    else found = templatesIn(config);
    if (found.length === 0) found = templatesIn(await folder.findJson("chat_template.json"));
    const jinja = await import("@huggingface/jinja");
    return new ChatTemplates(folder.name, new Map(found), config.named, (source) => new jinja.Template(source));
  }

  #choose(wanted: string | null, hasTools: boolean): ChatTemplate {
    if (wanted?.includes("{")) return new ChatTemplate(CALLER, wanted);
    const name = wanted ?? (hasTools && this.templates.has("tool_use") ? "tool_use" : "default");
    const lack =
      this.templates.size > 0
        ? `no chat template is called ${quote(name)}; chatTemplate can be one of ${quote([...this.templates.keys()])}`
        : "the tokenizer has no chat template, so the model was hardly trained to chat; look for an Instruct or Chat version";
    return this.templates.get(name) ?? refuse({ name: this.folder }, lack);
  }

  render(messages: readonly Message[], settings: Omit<Settings<typeof CHAT_OPTIONS>, "tokenize">): string {
    checkMessages(messages);
    const { addGenerationPrompt, continueFinalMessage, tools, documents, chatTemplate, variables } = settings;
    const template = this.#choose(chatTemplate, tools !== null);
    const write = (messages: readonly Message[]) =>
      template.render(this.parse, {
        ...this.specialTokens,
        ...variables,
        // JSON leaves out fields that are undefined, which a template would find to be there.
        ...JSON.parse(JSON.stringify({ messages, tools, documents })),
        add_generation_prompt: addGenerationPrompt,
      });
    if (!continueFinalMessage) return write(messages);

    const last = messages[messages.length - 1];
    if (addGenerationPrompt || typeof last.content !== "string")
      throw new UsageTypeError(
        `${CALLER}: continueFinalMessage needs a last message of text, and no addGenerationPrompt`,
      );
    const text = write(messages.with(-1, { ...last, content: `${last.content}${OPEN_END} ` }));
    const end = text.lastIndexOf(OPEN_END);
    if (end < 0)
      throw new UsageError(`${template.origin}: the chat template leaves out the message that is to be continued`);
    // A template that trims messages has taken the space after the mark.
    return text[end + OPEN_END.length] === " " ? text.slice(0, end) : text.slice(0, end).trimEnd();
  }
}

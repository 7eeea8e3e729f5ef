// Splits JavaScript into tokens, with its brackets matched. It is given only what an engine has already parsed.

export interface Token {
  /** A string, a regular expression or a number is `""`. A template is that, and then its expressions in parentheses. */
  readonly text: string;
  readonly isName: boolean;
  readonly startsLine: boolean;
  /** For a bracket, the position of the other one. */
  partner?: number;
}

const GAP = /(?:\s|\/\/.*|\/\*[\s\S]*?\*\/)*/y;
/** In valid code, all else beyond ASCII is space. Unicode's own classes would take milliseconds to compile. */
const NAME = /#?(?!\d)(?:[\w$]|[^\s\0-~])+/y;
const LITERAL = /"(?:\\[\s\S]|[^"\\])*"|'(?:\\[\s\S]|[^'\\])*'|\.?\d[\w.]*/y;
const PATTERN = /\/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n])+\/\w*/y;
/** From a backquote or the end of an expression, up to the next of either. */
const TEMPLATE_TEXT = /[`}](?:\\[\s\S]|[^`\\])*?(?:`|\$\{)/y;
const PUNCTUATOR = /\.\.\.|\?\.(?!\d)|=>|\+\+|--|[=!]==?|(?:\*\*|<<|>>>?|&&|\|\||\?\?|[-+*/%&|^<>])=?|[\s\S]/y;

const KEYWORDS_BEFORE_OPERANDS = new Set(
  "await case const delete do else in instanceof let new of return throw typeof var void yield".split(" "),
);

/** After such a token `/` divides and `[` indexes. */
export const endsOperand = (token: Token | undefined): boolean =>
  token !== undefined &&
  (token.isName ? !KEYWORDS_BEFORE_OPERANDS.has(token.text) : ["", ")", "]"].includes(token.text));

export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  const open: { readonly position: number; readonly isInTemplate: boolean }[] = [];
  let at = 0;
  let startsLine = false;
  function take(pattern: RegExp): string | undefined {
    pattern.lastIndex = at;
    const text = pattern.exec(source)?.[0];
    at += text?.length ?? 0;
    return text;
  }
  function add(text: string, isName = false, isInTemplate = false): void {
    const position = tokens.push({ text, isName, startsLine }) - 1;
    if (text === "(" || text === "[" || text === "{") open.push({ position, isInTemplate });
    const opener = text === ")" || text === "]" || text === "}" ? open.pop() : undefined;
    if (opener) [tokens[position].partner, tokens[opener.position].partner] = [opener.position, position];
  }

  while (at < source.length) {
    startsLine = (take(GAP) as string).includes("\n");
    const name = take(NAME);
    if (name) add(name, true);
    else if (source[at] === "`" || (source[at] === "}" && open.at(-1)?.isInTemplate)) {
      add(source[at] === "`" ? "" : ")");
      if ((take(TEMPLATE_TEXT) ?? take(PUNCTUATOR))?.endsWith("{")) add("(", false, true);
    } else if (take(LITERAL) || (!endsOperand(tokens.at(-1)) && take(PATTERN))) add("");
    else if (at < source.length) add(take(PUNCTUATOR) as string);
  }
  return tokens;
}

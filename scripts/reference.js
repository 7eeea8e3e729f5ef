// Writes docs/reference.md from the build: names from the exports, texts from the declarations' doc comments, and
// operators' parameters from their definitions. `npm run docs` calls it, and a test sees that the page is up to date.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parametersOf } from "../dist/frontend/operator/operator.js";
import * as torch from "../dist/index.js";
import * as models from "../dist/models/index.js";
import { signatureOf } from "../dist/nn/layers/layer.js";
import * as functionsAndMethods from "../dist/ops/functions-and-methods.js";
import * as methods from "../dist/ops/methods.js";

const DIST = new URL("../dist/", import.meta.url);
const COMMENT = String.raw`(?:/\*\*((?:(?!\*/)[\s\S])*)\*/\s*)?`;

const plain = (comment) => comment?.replace(/\s*\n\s*\*/g, "").trim();

/** The names in the parameter list that opens at `start` of a declaration. */
function parameterNames(text, start) {
  let [depth, outer] = [0, ""];
  for (const character of text.slice(start).replaceAll("=>", "")) {
    depth += Number("([{<".includes(character)) - Number(")]}>".includes(character));
    if (depth === 0 && character === ")") break;
    if (depth === 1) outer += character;
  }
  return [...outer.matchAll(/[(,]\s*((?:\.\.\.)?\w+\??):/g)].map(([, name]) => name).join(", ");
}

/** For each value that a file exports, its comment and the text of its declaration. */
async function readDeclarations() {
  const declarations = new Map();
  const files = readdirSync(DIST, { recursive: true }).filter((name) => /^(?!cli|backends).*\.d\.ts$/.test(name));
  for (const file of files.sort()) {
    const text = readFileSync(new URL(file, DIST), "utf8");
    const exported = await import(new URL(file.replace(".d.ts", ".js"), DIST));
    const pattern = new RegExp(
      `${COMMENT}^(?:export )?declare (?:abstract )?(?:const|function|class) (\\w+)([\\s\\S]*?)(?=^[a-z/]|(?![\\s\\S]))`,
      "gm",
    );
    for (const [, comment, name, rest] of text.matchAll(pattern)) {
      const value = exported[name] ?? exported[new RegExp(`\\b${name} as (\\w+)`).exec(text)?.[1]];
      if (!declarations.get(value)?.comment) declarations.set(value, { comment: plain(comment), text: rest });
    }
  }
  return declarations;
}

const declarations = await readDeclarations();

const spell = (parameters) =>
  parameters
    .map(({ name, traits: { fallback, isVariadic } }) => {
      const value = fallback && (typeof fallback.value === "number" ? fallback.value : JSON.stringify(fallback.value));
      return `${isVariadic ? "..." : ""}${name}${fallback ? ` = ${value}` : ""}`;
    })
    .join(", ");

/** The parameter lists of a function. A method lacks the first parameter. */
function listsOf(value, skipped = 0) {
  const { text = "" } = declarations.get(value) ?? {};
  const own = parametersOf(value)?.map((parameters) => spell(parameters.slice(skipped)));
  return (
    own ?? [
      parameterNames(text, Math.max(0, text.search(/^<|: <|\(/)))
        .split(", ")
        .slice(skipped)
        .join(", "),
    ]
  );
}

const row = (calls, comment, name) => {
  if (!comment) throw new Error(`${name} has no doc comment`);
  return `| ${[...new Set(calls)].map((call) => `\`${call}\``).join("<br>")} | ${comment.replaceAll("|", "\\|")} |`;
};

/** Members that a class declares with a comment. */
function memberRows(name, value) {
  const { text } = declarations.get(value);
  const pattern = /\/\*\*((?:(?!\*\/)[\s\S])*)\*\/\s*^ {4}(?:abstract )?(static |get |readonly )?(\w+)(?=([(<]?))/gm;
  return [...text.matchAll(pattern)].map(({ 0: whole, 1: comment, 2: kind, 3: member, 4: opens, index }) => {
    const list = opens && kind !== "get " ? `(${parameterNames(text, index + whole.length)})` : "";
    return row([`${name}${kind === "static " ? "." : "#"}${member}${list}`], plain(comment), member);
  });
}

function rowsOf(name, value, mark = "") {
  const { comment, text } = declarations.get(value) ?? {};
  if (typeof value !== "function") return row([name], comment, name);
  if (!/^class/.test(String(value)))
    return row(
      listsOf(value).map((list) => `${name}(${list})`),
      comment && comment + mark,
      name,
    );
  const start = text.search(/^ {4}constructor\(/m);
  const list = signatureOf(value) ? spell(signatureOf(value)) : start < 0 ? undefined : parameterNames(text, start);
  return [row([list === undefined ? name : `new ${name}(${list})`], comment, name), ...memberRows(name, value)];
}

const table = (title, rows) => `## ${title}\n\n| | |\n| --- | --- |\n${rows.flat().join("\n")}`;

const isNamespace = (value) => value?.[Symbol.toStringTag] === "Module";

function sectionsOf(path, namespace) {
  const entries = Object.entries(namespace);
  const mark = (name) =>
    namespace === torch && name in functionsAndMethods
      ? `${name}_` in torch.Tensor.prototype
        ? " **M_**"
        : " **M**"
      : "";
  const rows = entries
    .filter(([, value]) => !isNamespace(value))
    .map(([name, value]) => rowsOf(name, value, mark(name)));
  const inner = entries.filter(([, value]) => isNamespace(value));
  return [table(`\`${path}\``, rows), ...inner.flatMap(([name, value]) => sectionsOf(`${path}.${name}`, value))];
}

const { backward, detach, requiresGrad_ } = await import("../dist/api/backward.js");
const onlyMethods = { ...methods, ...(await import("../dist/api/reading.js")), backward, detach, requiresGrad_ };
const methodRows = Object.entries(onlyMethods).map(([name, value]) =>
  row(
    listsOf(value, 1).map((list) => `x.${name}(${list})`),
    declarations.get(value)?.comment,
    name,
  ),
);

export const REFERENCE = `# API reference

Generated from the source by \`npm run docs\`. Parameters go by position, and then by name in one trailing object.
**M** marks a function that is also a method of \`Tensor\`, and **M_** one that has an in-place method too.

${[...sectionsOf("torch", torch), table("Further methods of `Tensor`", methodRows), ...sectionsOf("fulmen/models", models)].join("\n\n")}
`;

if (process.argv[1] === fileURLToPath(import.meta.url))
  writeFileSync(new URL("../docs/reference.md", import.meta.url), REFERENCE);

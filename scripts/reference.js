// Writes docs/reference.md from the build. `npm run docs` calls it, and a test sees that the page is up to date.

import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { entries } from "./declarations/declarations.js";
import { namespacesIn } from "./declarations/program.js";

/** The public names that have no doc comment. */
export const UNDOCUMENTED = [];

const TITLES = { index: "torch", models: "fulmen/models" };

function spell({ name, isOptional, isRest, item, fallback }) {
  if (isRest || item) return `...${name}`;
  return fallback ? `${name} = ${fallback}` : `${name}${isOptional ? "?" : ""}`;
}

/** A line for each way to call `name`, with what it gives unless that is a tensor or nothing. */
function callsOf(name, calls) {
  const lines = calls.map(({ parameters, result }) => {
    const plain = result.replaceAll("torch.", "");
    const isShown = !["", "Tensor", "void"].includes(plain) && !/\n|=>/.test(plain);
    return [`${name}(${parameters.map(spell).join(", ")})`, isShown ? `: ${plain}` : ""];
  });
  // Overloads that only refine the result by an option's value share a line, which leaves the result to the sentence.
  const merged = new Map();
  for (const [call, result] of lines) merged.set(call, merged.has(call) && merged.get(call) !== result ? "" : result);
  return [...merged].map((line) => line.join(""));
}

function row(name, { calls, sentence, kind }, mark = "") {
  if (!sentence) UNDOCUMENTED.push(name);
  const texts = calls ? callsOf(kind === "class" ? `new ${name}` : name, calls) : [name];
  const cells = [texts.map((text) => `\`${text}\``).join("<br>"), sentence + mark];
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
}

/** A declaration's row, and its members'. A field needs no sentence, and a plain `forward` adds nothing to its class's. */
function rowsOf(declaration, mark, members = declaration.members ?? []) {
  const { name, kind, sentence } = declaration;
  const isShown = (member) => {
    if (member.name.startsWith("[")) return false;
    if (member.sentence === sentence && member.calls)
      return member.calls.some(({ parameters }) => parameters.length > 1);
    return member.sentence || member.calls;
  };
  const dot = (member) => (kind === "class" && !member.isStatic ? "#" : ".");
  const inner = members
    .filter(isShown)
    .map((member) =>
      row(
        name + dot(member) + member.name,
        member.sentence === sentence ? { ...member, sentence: "As above." } : member,
      ),
    );
  return [row(name, declaration, mark), ...inner];
}

const table = (title, rows) => (rows.length > 0 ? [`${title}\n\n| | |\n| --- | --- |\n${rows.flat().join("\n")}`] : []);

const [torch] = entries;
const tensor = torch.declarations.find(({ name }) => name === "Tensor");
const methods = new Map(tensor.members.map((member) => [member.name, member]));

/** The functions that are methods too. A namesake that takes its arguments in another order is not one. */
const twins = new Set(
  torch.declarations.filter(({ name, calls }) => {
    const names = (parameters) => parameters.map((parameter) => parameter.name).join();
    const method = methods.get(name)?.calls?.[0];
    return (
      method &&
      names(method.parameters) === names(calls?.[0].parameters.slice(1) ?? []) &&
      calls?.[0].parameters.length > 0
    );
  }),
);

function sectionsOf({ file, path, declarations }) {
  const title = [TITLES[file], ...path].join(".");
  const mark = (declaration) =>
    twins.has(declaration) ? (methods.has(`${declaration.name}_`) ? " **M_**" : " **M**") : "";
  const rows = (isType) =>
    declarations.filter((each) => each !== tensor && each.isType === isType).map((each) => rowsOf(each, mark(each)));
  return [...table(`## \`${title}\``, rows(false)), ...table(`### Types of \`${title}\``, rows(true))];
}

const twinNames = new Set([...twins].flatMap(({ name }) => [name, `${name}_`]));
const ownMembers = tensor.members.filter(({ name }) => !twinNames.has(name));

export const REFERENCE = `# API reference

Generated from the source by \`npm run docs\`. Parameters go by position, and then by name in one trailing object.
One with \`?\` or a default may be left out, and a list with \`...\` may be spread. A result is a tensor, or nothing, unless its type is shown.
**M** marks a function that is also a method of \`Tensor\`, and **M_** one that has an in-place method too.

${[...table("## `Tensor`", rowsOf(tensor, "", ownMembers)), ...entries.flatMap(namespacesIn).flatMap(sectionsOf)].join("\n\n")}
`;

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(new URL("../docs/reference.md", import.meta.url), REFERENCE);
  if (UNDOCUMENTED.length > 0) console.warn(`These need a doc comment: ${UNDOCUMENTED.join(", ")}`);
}

// What users see in an editor: TypeScript 5.9's language service, and the manual's lint rule.
// It installs those tools, and so is no part of `npm test`: node --test test/editor.js

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { entries } from "../scripts/declarations/declarations.js";
import { namespacesIn } from "../scripts/declarations/program.js";
import { scratch } from "./support/folders.js";
import { makeProject } from "./support/typescript.js";

const TOOLS = "typescript@5.9 eslint@9 typescript-eslint@8";

const folder = scratch({ after });
writeFileSync(join(folder, "package.json"), "{}");
execSync(`npm install --prefer-offline --no-audit --no-fund --ignore-scripts ${TOOLS}`, { cwd: folder });
makeProject(folder);
const require = createRequire(join(folder, "package.json"));
const ts = require("typescript");

/** The editors share the parsed declarations. */
const registry = ts.createDocumentRegistry();
let edits = 0;

/** An editor with a file of these lines open. Its questions are about the end of a line, or of some text in it. */
function editorWith(lines) {
  const file = join(folder, "open.ts");
  const head =
    'import * as torch from "fulmen"; import * as models from "fulmen/models"; declare const x: torch.Tensor;';
  const text = [head, ...lines].join(";\n");
  writeFileSync(file, text);
  const version = String(edits++);
  const service = ts.createLanguageService(
    {
      ...ts.sys,
      useCaseSensitiveFileNames: () => true,
      getScriptFileNames: () => [file],
      getScriptVersion: (path) => (path === file ? version : ""),
      getScriptSnapshot: (path) => ts.ScriptSnapshot.fromString(ts.sys.readFile(path)),
      getCompilationSettings: () => ({
        strict: true,
        module: ts.ModuleKind.NodeNext,
        lib: ["lib.es2022.d.ts"],
        types: [],
      }),
      getDefaultLibFileName: ts.getDefaultLibFilePath,
    },
    registry,
  );
  const endOf = (line, part) => `${text};`.indexOf(`\n${line};`) + 1 + line.indexOf(part) + part.length;
  return {
    hover(line, part = line) {
      const { displayParts, documentation } = service.getQuickInfoAtPosition(file, endOf(line, part) - 1);
      return { signature: ts.displayPartsToString(displayParts), sentence: ts.displayPartsToString(documentation) };
    },
    completions: (line) => service.getCompletionsAtPosition(file, endOf(line, line)).entries.map(({ name }) => name),
  };
}

test("a hover over any function or method shows its parameters by name, and its sentence", () => {
  const uses = entries.flatMap(namespacesIn).flatMap(({ file, path, declarations }) =>
    declarations.flatMap((declaration) => {
      const name = [file === "index" ? "torch" : file, ...path, declaration.name].join(".");
      if (declaration.isType) return [];
      if (declaration.kind !== "class") return [[name, declaration]];
      const members = declaration.members.filter((member) => !member.name.startsWith("["));
      return members.map((member) => [`${name}${member.isStatic ? "" : ".prototype"}.${member.name}`, member]);
    }),
  );
  const callable = uses.filter(([, { calls }]) => calls);
  assert.ok(callable.length > 1000);
  const editor = editorWith(callable.map(([line]) => line));
  for (const [line, { calls }] of callable) {
    const { signature, sentence } = editor.hover(line);
    assert.ok(sentence.length > 0, line);
    assert.doesNotMatch(signature, /args_\d|\.\.\.args: \[/, line);
    for (const { name } of calls[0].parameters) assert.match(signature, new RegExp(`\\b${name}_?\\??: `), line);
  }
});

test("a hover over a call shows the form that it has", () => {
  const CASES = [
    ["x.sum(1)", "sum", /sum\(dim\?: .*, keepdim\?: boolean \| null, dtype\?: /, /^The sum over .*`keepdim = false`/],
    ["x.sum(1, { keepdim: true })", "sum", /sum\(dim\?: .*, options\?: \{\s*keepdim\?: /, /^The sum over/],
    ["x.add_(1)", "add_", /add_\(other: .*, alpha\?: /, /into this tensor: `this \+ alpha \* other`/],
    ["new torch.nn.Linear(2, 3)", "Linear", /Linear\(inFeatures: number, outFeatures: number, bias\?: /, /weight/],
    ["new torch.nn.SiLU()", "SiLU", /SiLU\(inplace\?: /, /sigmoid/],
    ["new torch.optim.SGD([x], 0.1)", "SGD", /SGD\(params: .*, lr\?: number/, /gradient descent.*`momentum`/],
  ];
  const editor = editorWith(CASES.map(([line]) => line));
  for (const [line, part, signature, sentence] of CASES) {
    assert.match(editor.hover(line, part).signature, signature);
    assert.match(editor.hover(line, part).sentence, sentence);
  }
});

test("completion offers what is public, and no more", async () => {
  const torch = await import("fulmen");
  const completions = (line) => editorWith([line]).completions(line);
  assert.deepEqual(completions("torch.").sort(), Object.keys(torch).sort());
  const members = completions("x.");
  assert.ok(members.includes("add_") && members.includes("shape"));
  for (const internal of ["layout", "variable", "sizes", "#private"]) assert.ok(!members.includes(internal), internal);
});

test("the manual's lint rule finds a tensor that is used as a condition", async () => {
  const page = readFileSync(new URL("../docs/typescript.md", import.meta.url), "utf8");
  writeFileSync(join(folder, "eslint.config.mjs"), /```mjs\r?\n(.*?)```/s.exec(page)[1]);
  const compilerOptions = { strict: true, allowJs: true, module: "nodenext", lib: ["es2022"], types: [] };
  const files = ["typed.ts", "untyped.js"];
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
  const wrong = [
    "if (x.gt(0)) {}",
    "while (x.any()) {}",
    "x.lt(0) ? 1 : 2;",
    "!x;",
    "x.gt(0) && x.lt(1);",
    "x.gt(0) || x.lt(1);",
  ];
  const right = ["if (x.gt(0).item()) {}", "if (x.sum().item() > 0) {}", "if (x.grad) {}", "if (x.equal(x)) {}"];
  const lines = ['import { ones } from "fulmen"; const x = ones(1);', ...wrong, ...right];
  for (const file of files) writeFileSync(join(folder, file), lines.join("\n"));
  const results = await new (require("eslint").ESLint)({ cwd: folder }).lintFiles(files);
  const found = results.map(({ messages }) => messages.map(({ line, message }) => lines[line - 1] ?? message));
  assert.deepEqual(found, [wrong, wrong]);
});

// The type checker's view of the declarations that tsc wrote, and the public names in them.

import { fileURLToPath } from "node:url";
import { SyntaxKind } from "typescript/ast";
import { API, SymbolFlags } from "typescript/sync";

const dist = (path) => fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));

/** The package's entry points, by the name of the file that is written for each. */
const ENTRIES = { index: dist("index.d.ts"), models: dist("models/index.d.ts") };

const api = new API();
const program = api.createProgram(Object.values(ENTRIES), {
  ...api.parseConfigFile(fileURLToPath(new URL("../../tsconfig.json", import.meta.url))).options,
  rootDir: undefined,
  outDir: undefined,
});

/** Each question is a round trip to the checker's process, and most come up many times. */
function remembering(target) {
  const methods = {};
  return new Proxy(methods, {
    get(_, name) {
      const answers = new Map();
      methods[name] ??= (subject) =>
        (answers.has(subject) ? answers : answers.set(subject, target[name](subject))).get(subject);
      return methods[name];
    },
  });
}

/** It has those of the checker's methods that take one argument. */
export const checker = remembering(program.getProject().checker);

/** Ends the checker's process. */
export const close = () => api.close();

export const resolved = (symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);

export const declarationOf = (symbol) => symbol.declarations[0]?.resolve();

/** Whether the language or the host declares it. */
export const isGlobal = (symbol) =>
  !symbol.declarations.some(({ path }) => !/node_modules\/(@types|@?typescript)/.test(path));

/** Whether a host, such as Node or a browser, declares it, and the language does not. */
export const isOfHost = (symbol) => symbol.declarations.every(({ path }) => path.includes("node_modules/@types/"));

/** The export that a property is mapped from, as `Tensor`'s methods are, or else the symbol itself. */
export function sourceOf(symbol) {
  const node = declarationOf(symbol);
  const isMapped = [SyntaxKind.ExportSpecifier, SyntaxKind.VariableDeclaration].includes(node?.kind);
  return isMapped ? resolved(checker.getSymbolOfNode(node)) : symbol;
}

/** The text of its doc comment, on one line. */
export const sentenceOf = (symbol) =>
  checker
    .getDocumentationCommentOfSymbol(sourceOf(symbol))
    .replace(/\s*\n\s*/g, " ")
    .trim();

export const hasTag = (symbol, tag) => checker.getJsDocTagsOfSymbol(symbol).some(({ name }) => name === tag);

/** A module's exports, in the order of their names. One that is a module itself is among the `inner` namespaces. */
function namespaceOf(module, file, path) {
  const values = checker
    .getTypeOfSymbol(module)
    .getProperties()
    .map(({ name }) => name);
  const exports = checker
    .getExportsOfModule(module)
    .map((symbol) => ({ name: symbol.name, symbol: resolved(symbol), isValue: values.includes(symbol.name) }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const isModule = ({ symbol }) => symbol.flags & SymbolFlags.ValueModule;
  return {
    file,
    path,
    exports: exports.filter((each) => !isModule(each)),
    inner: exports.filter(isModule).map(({ name, symbol }) => namespaceOf(symbol, file, [...path, name])),
  };
}

/** The namespace of each entry point. */
export const entries = Object.entries(ENTRIES).map(([file, path]) =>
  namespaceOf(checker.getSymbolOfSourceFile(path), file, []),
);

/** `namespace` and all in it, outer ones first. */
export const namespacesIn = (namespace) => [namespace, ...namespace.inner.flatMap(namespacesIn)];

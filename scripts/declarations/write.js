// Writes dist/types: the declarations that users get, one self-contained file for each entry point.

import { mkdirSync, writeFileSync } from "node:fs";
import { entries } from "./declarations.js";
import { hostTypes, identifier } from "./names.js";
import { block } from "./types.js";

function bodyOf({ declarations, inner }) {
  const namespaces = inner.map((namespace) => {
    const [name, ambient] = [namespace.path.at(-1), namespace.path.length > 1 ? "" : "declare "];
    const text = `${ambient}namespace ${identifier(name)} ${block([bodyOf(namespace)])}`;
    return identifier(name) === name ? `export ${text}` : `${text}\nexport { ${identifier(name)} as ${name} };`;
  });
  return [...declarations.map(({ text }) => text), ...namespaces].join("\n\n");
}

const NOMINAL = `// Without a private member, an object with the same methods would pass for an instance of a class.
declare class Nominal {
  private "#private";
}
export {};`;

const HEADS = {
  index: `/// <reference lib="es2022" />
/// <reference lib="esnext.disposable" />

// These merge with the types of Node or of the DOM, and stand in for them in a program that has neither.
declare global ${block([...hostTypes].map((name) => `interface ${name} {}`))}`,
  models: 'import * as torch from "./index.js";',
};

const folder = new URL("../../dist/types/", import.meta.url);
mkdirSync(folder, { recursive: true });
for (const entry of entries)
  writeFileSync(new URL(`${entry.file}.d.ts`, folder), `${HEADS[entry.file]}\n\n${NOMINAL}\n\n${bodyOf(entry)}\n`);

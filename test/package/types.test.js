import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertCompiles, assertShortErrors, copyPrograms, HOSTS } from "../support/typescript.js";
import { installed, tools } from "./install.js";

const folder = join(installed, "typed");
mkdirSync(folder);
copyPrograms(folder);

for (const compiler of ["typescript5", "typescript"]) {
  const tsc = join(tools, "node_modules", compiler, "bin/tsc");
  test(`${compiler} compiles programs strictly, and emits their declarations`, () =>
    assertCompiles(tsc, folder, Object.values(HOSTS)[0]));
  test(`${compiler} reports a wrong call in one short error`, () => assertShortErrors(tsc, folder));
}

// A user's project with the programs of test/product/types, and what must hold of it under any version of TypeScript.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../../", import.meta.url));
const PROGRAMS = join(root, "test/product/types");

/** What a program may have beside the language. */
export const HOSTS = {
  "neither Node's types nor the DOM": { lib: ["es2022"], types: [] },
  "Node's types and the DOM": {
    lib: ["es2022", "dom"],
    types: ["node"],
    typeRoots: [join(root, "node_modules/@types")],
  },
};

export function copyPrograms(folder) {
  cpSync(PROGRAMS, folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
}

/** The programs, with as much of the package as a compiler reads. */
export function makeProject(folder) {
  copyPrograms(folder);
  for (const path of ["package.json", "dist/types"])
    cpSync(join(root, path), join(folder, "node_modules/fulmen", path), { recursive: true });
}

/** The errors of the compiler at `tsc`, each with its file, its line and all of its text. */
function compile(tsc, folder, files, options) {
  const compilerOptions = { strict: true, module: "nodenext", outDir: "out", ...options };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
  const { stdout, stderr } = spawnSync(process.execPath, [tsc, "--pretty", "false"], { cwd: folder, encoding: "utf8" });
  assert.equal(stderr, "");
  return stdout.split(/^(?=\S)/m).filter(Boolean);
}

export function assertCompiles(tsc, folder, host) {
  const files = readdirSync(PROGRAMS).filter((file) => file !== "mistakes.ts");
  assert.deepEqual(compile(tsc, folder, files, { ...host, declaration: true }), []);
  assert.doesNotMatch(readFileSync(join(folder, "out/consumer.d.ts"), "utf8"), /\bany\b|node_modules/);
}

const LONGEST_ERROR = 550;

export function assertShortErrors(tsc, folder) {
  const errors = compile(tsc, folder, ["mistakes.ts"], {
    types: [],
    lib: ["es2022"],
    skipLibCheck: true,
    noEmit: true,
  });
  const lines = readFileSync(join(PROGRAMS, "mistakes.ts"), "utf8").split("\n");
  const faults = lines.flatMap((line, i) => {
    const [expected, found] = [
      /; \/\/ (.*)/.exec(line)?.[1],
      errors.filter((error) => error.startsWith(`mistakes.ts(${i + 1},`)),
    ];
    const isRight = expected
      ? found.length === 1 && found[0].includes(expected) && found[0].length <= LONGEST_ERROR
      : found.length === 0;
    return isRight ? [] : [`${line}\n${found.join("")}`];
  });
  assert.equal(faults.length, 0, faults.join("\n"));
}

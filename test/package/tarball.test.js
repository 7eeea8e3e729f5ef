import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { root } from "../support/process.js";
import { assertServes, NATIVE } from "./answers.js";
import { install, installed, library, run, tarball, tools } from "./install.js";

const filesOf = (pattern) =>
  readdirSync(library, { recursive: true })
    .filter((name) => pattern.test(name))
    .map((name) => join(library, name));

/** Those of the relative paths in each file that lead nowhere. */
function brokenPaths(files, pathsIn) {
  assert.ok(files.length > 0);
  return files.flatMap((file) =>
    pathsIn(readFileSync(file, "utf8"))
      .filter((path) => !existsSync(join(dirname(file), path)))
      .map((path) => `${file}: ${path}`),
  );
}

test("publint has no complaint", () => run(installed, ["publint", "run", "--strict", tarball]));

test("attw finds the right types for every way to resolve", () =>
  run(installed, ["attw", "--no-definitely-typed", tarball]));

test("TypeScript finds the types from CommonJS, where it can't require an ES module", () => {
  const flags = "--strict --declaration --module node16 --target es2022 --outDir out --types node".split(" ");
  run(installed, ["node", join(tools, "node_modules/typescript5/bin/tsc"), ...flags, "required.cts"]);
});

test("the manual's links lead to files of the tarball", () => {
  const links = (text) => [...text.matchAll(/\]\((?!https?:)([^)#\s]+)[^)]*\)/g)].map(([, path]) => path);
  assert.deepEqual(brokenPaths(filesOf(/\.md$/), links), []);
});

test("the source maps lead to files of the tarball", () => {
  const sources = (text) => JSON.parse(text).sources.filter((path) => !path.includes("unzipit"));
  assert.deepEqual(brokenPaths(filesOf(/js\.map$/), sources), []);
});

test("the command runs the example model", () => {
  const command = [
    "node_modules/.bin/fulmen",
    "generate",
    "node_modules/fulmen/examples/mixtral-small",
    "To be, or not",
  ];
  assert.match(run(installed, [...command, "--max-new-tokens", "3", "--temperature", "0"]).stdout, /hing but/);
});

test("the package for WebGPU is not installed, and is named when it is needed", () => {
  const ask = 'import("fulmen").then((torch) => torch.webgpu.start()).catch(({ message }) => console.log(message))';
  assert.match(run(installed, ["node", "-e", ask]).stdout, /npm install webgpu/);
});

test("the last commit installs from a git URL", { skip: !existsSync(join(root, ".git")) && "this is no clone" }, () => {
  const commit = run(root, ["git", "rev-parse", "HEAD"]).stdout.trim();
  assertServes(install(`git+${pathToFileURL(root)}#${commit}`), ["node", "main.js"], NATIVE);
});

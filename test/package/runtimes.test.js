import assert from "node:assert/strict";
import { delimiter, join } from "node:path";
import { describe, test } from "node:test";
import { root } from "../support/process.js";
import { assertAnswer, assertServes, NATIVE } from "./answers.js";
import { bareFolder, install, installed, run, tarball } from "./install.js";

// `TEST_NODES` lists the programs of other releases.
for (const node of ["node", ...(process.env.TEST_NODES?.split(delimiter) ?? [])])
  describe(`Node (${node})`, () => {
    test("serves", () => assertServes(installed, [node, "main.js"], NATIVE));

    test("gives `require` and `import` one library, without requiring an ES module", () => {
      const flag = "--no-experimental-require-module";
      const { stdout } = run(installed, [node, "-p", `process.allowedNodeEnvironmentFlags.has("${flag}")`]);
      run(installed, [node, ...(stdout.trim() === "true" ? [flag] : []), "both-ways.cjs"]);
    });

    test("maps a stack to the sources", () => {
      const program = 'try { require("fulmen").ones([2]).add("1") } catch (error) { console.log(error.stack) }';
      const { stdout } = run(installed, [node, "--enable-source-maps", "-e", program]);
      assert.match(stdout, /fulmen\/src\/frontend\/operator\/operator\.ts:\d+/);
    });
  });

test("Node, after npm install --omit=optional", () => {
  const folder = install("--omit=optional", "--ignore-scripts", tarball);
  assertServes(folder, ["node", "main.js"], /^WebAssembly.* the package koffi could not be loaded/);
});

test("Node, with a warmed cache and no compiler", () => {
  const FULMEN_CACHE_DIR = bareFolder();
  run(installed, ["node", "warm.js"], { FULMEN_CACHE_DIR, FULMEN_CPU: "native" });
  const { stdout, stderr } = run(installed, [process.execPath, "main.js"], { FULMEN_CACHE_DIR, CC: "", PATH: "" });
  const { peakBytes, ...answer } = JSON.parse(stdout);
  assertAnswer(answer, /^C .* in the cache/);
  // A kernel that the cache lacks would bring a warning.
  assert.equal(stderr, "");
  assert.ok(peakBytes < 50e6, `${peakBytes} bytes were in use`);
});

test("Bun", () => assertServes(installed, ["bun", "--no-install", "main.js"], NATIVE));

describe("Deno", () => {
  test("with every permission", () => assertServes(installed, ["deno", "run", "--allow-all", "main.js"], NATIVE));

  test("without that for native code", () => {
    const command = ["deno", "run", "--allow-read", "--allow-env", "--allow-sys", "main.js"];
    assertServes(installed, command, /^WebAssembly.*--allow-ffi/);
  });
});

describe("test runners", () => {
  const variables = { ARCHIVE: join(root, "test/io/fixtures/deflated.npz") };
  const jest = (file) => [
    "jest",
    "--no-watchman",
    "--no-cache",
    "--testTimeout=120000",
    `--testMatch=**/runners/${file}`,
  ];
  const vitest = (pool) => ["vitest", "run", "--testTimeout=120000", `--pool=${pool}`, "runners/vitest"];
  const COMMANDS = {
    Jest: [[...jest("jest.spec.cjs"), "--resetModules"]],
    "Jest, with ES modules": [jest("jest.spec.js"), "--experimental-vm-modules"],
    Vitest: [vitest("forks")],
    "Vitest, in a sandbox on a thread": [vitest("vmThreads")],
  };
  for (const [name, [command, NODE_OPTIONS = ""]] of Object.entries(COMMANDS))
    test(name, () => {
      const { stdout, stderr } = run(installed, command, { ...variables, NODE_OPTIONS });
      assert.match(stdout + stderr, /Tests:? +5 passed/);
    });
});

import assert from "node:assert/strict";
import { cpSync, readFileSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, test } from "node:test";
import { IN_A_BROWSER, openPage } from "../support/browser.js";
import { assertAnswer, assertServes, IN_A_PAGE, NATIVE, WITHOUT_KOFFI } from "./answers.js";
import { bareFolder, env, installed, run, tools } from "./install.js";
import { serve } from "./servers.js";

const esbuild = (format, file) => [
  file,
  (out) => [
    "esbuild",
    "main.js",
    "--bundle",
    "--platform=node",
    "--minify",
    `--format=${format}`,
    `--outfile=${join(out, file)}`,
  ],
];

const SERVER_BUNDLES = {
  "esbuild, as an ES module": esbuild("esm", "main.mjs"),
  "esbuild, as CommonJS": esbuild("cjs", "main.cjs"),
  webpack: ["main.js", (out) => ["node", "webpack.js", "./main.js", "node", out]],
  Vite: ["main.mjs", (out) => ["vite", "build", "--ssr", "main.js", "--outDir", out, "--logLevel", "warn"]],
  Bun: [
    "main.mjs",
    (out) => ["bun", "build", "main.js", "--target=node", "--conditions=module", `--outfile=${join(out, "main.mjs")}`],
  ],
};

const [model, aside] = [join(installed, "public/model"), join(installed, "aside")];
cpSync(env.MODEL, model, { recursive: true });

/** Some bundles know where the library was installed, and on this machine would find koffi there. */
function withoutInstallation(work) {
  renameSync(join(installed, "node_modules"), aside);
  try {
    work();
  } finally {
    renameSync(aside, join(installed, "node_modules"));
  }
}

describe("a server's bundle runs alone on WebAssembly, and natively beside koffi", () => {
  for (const [name, [file, command]] of Object.entries(SERVER_BUNDLES))
    test(name, () => {
      const deployed = bareFolder();
      assert.doesNotMatch(run(installed, command(deployed)).stderr, /warn/i);
      withoutInstallation(() => {
        assertServes(deployed, ["node", file], WITHOUT_KOFFI, { MODEL: model });
        for (const folder of ["koffi", "@koromix"])
          cpSync(join(aside, folder), join(deployed, "node_modules", folder), { recursive: true });
        assertServes(deployed, ["node", file], NATIVE, { MODEL: model });
      });
    });
});

test("a route of Next.js", async (t) => {
  const folder = join(installed, "next");
  assert.doesNotMatch(run(folder, ["next", "build"], { TOOLS: tools }).stderr, /fulmen|koffi/);
  const address = await serve(t, folder, ["next", "start", "--hostname", "127.0.0.1", "--port", "0"], { TOOLS: tools });
  assertAnswer(await (await fetch(`${address}/answer`)).json(), NATIVE);
});

describe("a page", () => {
  async function assertPageAnswers(t, args) {
    const address = await serve(t, installed, ["vite", ...args, "--host", "127.0.0.1", "--port", "0"]);
    const { page, errors } = await openPage(t);
    await page.goto(address);
    assertAnswer(await page.evaluate("outcome"), IN_A_PAGE);
    assert.deepEqual(errors, []);
  }

  test("from Vite's development server", IN_A_BROWSER, (t) => assertPageAnswers(t, ["dev"]));

  test("built by Vite", IN_A_BROWSER, (t) => {
    run(installed, ["vite", "build"]);
    return assertPageAnswers(t, ["preview"]);
  });

  test("built by webpack", IN_A_BROWSER, (t) => {
    const out = bareFolder();
    run(installed, ["node", "webpack.js", "./page.js", "web", out]);
    for (const path of ["public/model", "index.html"])
      cpSync(join(installed, path), join(out, basename(path)), { recursive: true });
    return assertPageAnswers(t, ["preview", "--outDir", out]);
  });

  test("carries none of the library's parts that it does not import", () => {
    const out = bareFolder();
    const flags = ["--bundle", "--minify", "--splitting", "--format=esm", `--outdir=${out}`, `--metafile=${out}/meta`];
    run(installed, ["esbuild", "few-imports.js", ...flags]);
    const { outputs } = JSON.parse(readFileSync(join(out, "meta"), "utf8"));
    const loaded = new Set(Object.keys(outputs).filter((path) => outputs[path].entryPoint === "few-imports.js"));
    for (const path of loaded)
      for (const next of outputs[path].imports) if (next.kind === "import-statement") loaded.add(next.path);
    const held = [...loaded].flatMap((path) => Object.keys(outputs[path].inputs));
    assert.ok(held.some((path) => path.includes("dist/backends/wasm/")));
    const unused = /dist\/(nn\/layers|optim|io|interop|hub|models|backends\/c)\//;
    assert.deepEqual(
      held.filter((path) => unused.test(path)),
      [],
    );
  });
});

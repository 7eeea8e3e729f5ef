// Makes a module of each C, CUDA and WGSL file, so that the package reads no file at run time and any bundler can take it.
// src/a/b.c becomes dist/a/b.c.js, whose default export is the text with its `#include "…"` lines expanded.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "rolldown";

const NATIVE_FILE = /\.(c|h|cu|cuh|wgsl)$/;
const LOCAL_INCLUDE = /^#include "(.+)"$/m;

function moduleOf(source) {
  // Splitting leaves text at the even positions, and the paths of headers at the odd ones.
  const pieces = source.replaceAll("\r\n", "\n").split(LOCAL_INCLUDE);
  const imports = pieces.flatMap((path, i) => (i % 2 ? [`import header${i} from "./${path}.js";\n`] : []));
  const terms = pieces.map((text, i) => (i % 2 ? `header${i}` : JSON.stringify(text)));
  return `${imports.join("")}export default ${terms.join(" + ")};\n`;
}

for (const path of readdirSync("src", { recursive: true }).filter((path) => NATIVE_FILE.test(path))) {
  const target = join("dist", `${path}.js`);
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(target, moduleOf(readFileSync(join("src", path), "utf8")));
}

// WebGPU's driver runs in a worker that is started from a text.
const WORKER = "dist/backends/webgpu/driver/worker";
const { output } = await build({
  input: `${WORKER}.js`,
  write: false,
  output: { format: "iife", name: "driver", minify: true },
});
writeFileSync(`${WORKER}.text.js`, `export default ${JSON.stringify(output[0].code)};\n`);

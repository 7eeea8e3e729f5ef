import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import { test } from "node:test";

/** A folder imports only from itself and from those before it. The inner lists hold within their folder. */
// biome-ignore format: a list
const ORDER = {
  "": [
    "base", "sizes", "kernel", "ir", "primitives", "passes", "transforms", "composites", "host", "device", "schedule",
    "codegen", "backends", "runtime", "compiler", "frontend", "ops", "io", "nn", "optim", "data", "distributions",
    "inspect", "api", "interop", "hub",
    "index.ts", "internal.ts", "models", "cli",
  ],
  "codegen/": ["analysis", "low", "math", "legalize", "simd", "simt"],
  "frontend/": ["tensor", "tracing", "autograd", "programs", "operator", "jit", "lazy"],
};

const root = new URL("../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, root), "utf8");
const { imports: CONDITIONAL } = JSON.parse(read("package.json"));

const files = readdirSync(new URL("src", root), { recursive: true })
  .filter((path) => path.endsWith(".ts"))
  .map((path) => path.replaceAll(sep, "/"));

function importsOf(file) {
  const specifiers = [...read(`src/${file}`).matchAll(/(?:from |import |import\()"([.#][^"]*)"/g)].map(
    (match) => match[1],
  );
  return specifiers
    .flatMap((specifier) =>
      specifier in CONDITIONAL
        ? Object.values(CONDITIONAL[specifier]).map((path) => posix.relative("dist", path))
        : posix.join(posix.dirname(file), specifier),
    )
    .map((path) => path.replace(/\.js$/, ".ts"));
}

for (const [parent, order] of Object.entries(ORDER)) {
  const rankOf = (file) => order.indexOf(file.slice(parent.length).split("/")[0]);
  const inside = (file) => file.startsWith(parent);

  test(`imports point one way in src/${parent}`, () => {
    assert.deepEqual(
      files.filter((file) => inside(file) && !file.endsWith(".d.ts") && rankOf(file) < 0),
      [],
    );
    const backwards = files.filter(inside).flatMap((file) =>
      importsOf(file)
        .filter((other) => inside(other) && rankOf(other) > rankOf(file))
        .map((other) => `${file} imports ${other}`),
    );
    assert.deepEqual(backwards, []);
  });
}

// Bundles an entry for a target, into a folder.

import assert from "node:assert/strict";
import { basename } from "node:path";
import { promisify } from "node:util";
import webpack from "webpack";

const [entry, target, path] = process.argv.slice(2);
// Minifying takes most of the time, and the other bundlers show that the code survives it.
const options = { mode: "production", optimization: { minimize: false }, performance: false };
const { compilation } = await promisify(webpack)({
  ...options,
  entry,
  target,
  output: { path, filename: basename(entry) },
});
// unzipit has an `import()` of a variable, for workers that the library never asks for.
const warnings = compilation.warnings.filter(({ module }) => !module?.resource.includes("unzipit"));
assert.deepEqual([...compilation.errors, ...warnings].map(String), []);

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
assert.deepEqual([...compilation.errors, ...compilation.warnings].map(String), []);

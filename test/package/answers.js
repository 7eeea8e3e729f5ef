// What the service of `app/` must answer, wherever it runs.

import assert from "node:assert/strict";
import { run } from "./install.js";

export const NATIVE = /^C \(/;
export const WITHOUT_KOFFI = /^WebAssembly.* the package koffi was not found/;
export const IN_A_PAGE = /^WebAssembly/;

export function assertAnswer({ backend, ...answer }, expected) {
  assert.deepEqual(answer, { mean: 600, product: 512, text: "To be, or nothing but", code: "FULMEN_CHECK" });
  assert.match(backend, expected);
}

/** Runs a program that prints the answer. Its loop leaves 1.2 GB of garbage, most of which must be found in time. */
export function assertServes(cwd, command, backend, variables) {
  const { peakBytes, ...answer } = JSON.parse(run(cwd, command, variables).stdout);
  assertAnswer(answer, backend);
  assert.ok(peakBytes < 500e6, `${peakBytes} bytes were in use`);
}

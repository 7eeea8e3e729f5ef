// Inputs and summaries of results that are easy to make in PyTorch too.

import assert from "node:assert/strict";
import * as torch from "../../dist/index.js";
import { range } from "../support/tensors.js";

export const wave = (shape, phase) =>
  torch
    .tensor(
      range(
        shape.reduce((a, b) => a * b, 1),
        (i) => Math.sin(1.7 * i + phase),
      ),
    )
    .view(shape);

/** One number that depends on every element of the results. */
export const digest = (results) =>
  [results].flat().reduce((sum, x) => x.data().reduce((total, v, i) => total + v * Math.sin(1.7 * i + 0.5), sum), 0);

export const assertNear = (got, want) =>
  assert.ok(Math.abs(got - want) < 2e-4 * (1 + Math.abs(want)), `${got} is not ${want}`);

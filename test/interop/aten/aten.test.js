// `make.py` writes the fixtures, and fails if they lack a Core ATen overload.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import * as torch from "../../../dist/index.js";
import { findOverload } from "../../../dist/interop/aten/overloads.js";
import "../../support/backend.js";
import { assertTensors, counted, ramp } from "../../support/tensors.js";
import { replay } from "../programs/replay.js";

const FIXTURES = fileURLToPath(new URL("fixtures", import.meta.url));

test("every Core ATen overload on real numbers gives PyTorch's answer", () => replay(FIXTURES, "core"));

test("so do the overloads that follow by rule or from the table", () => replay(FIXTURES, "others"));

test("the overloads that read a layout give its numbers", () => {
  const input = torch.zeros(3, 4).select(1, 2);
  assert.equal(findOverload("sym_numel", "default", ["self"]).call({ input }), 3);
  assert.equal(findOverload("sym_stride", "int", ["self", "dim"]).call({ input, dim: 0 }), 4);
  assert.equal(findOverload("sym_storage_offset", "default", ["self"]).call({ input }), 2);
});

test("an overload is not found if an argument is unknown, or one that the operator needs is missing", () => {
  assert.ok(findOverload("threshold", "default", ["self", "threshold", "value"]));
  assert.equal(findOverload("threshold", "default", ["self", "threshold", "value", "other"]), undefined);
  assert.equal(findOverload("threshold_backward", "default", ["grad_output", "self", "threshold"]), undefined);
});

test("the experts' products in transformers are one program, which waits for no count", () => {
  const { call } = findOverload("transformers.grouped_mm_fallback", "default", ["input", "weight", "offs"]);
  const [input, mat2] = [ramp(5, 2), ramp(3, 2, 4)];
  const grouped = torch.jit((offs) => call({ input, mat2, offs }));
  const routings = [torch.tensor([2n, 2n, 5n]), torch.tensor([0n, 4n, 5n])];
  const { result, compiles, hostSyncs } = counted(() => routings.map((offs) => grouped(offs)));
  assert.deepEqual({ compiles, hostSyncs }, { compiles: 1, hostSyncs: 0 });
  const through = (...experts) => input.unsqueeze(1).bmm(mat2.index(experts)).squeeze(1);
  assertTensors(result, [through(0, 0, 2, 2, 2), through(1, 1, 1, 1, 2)]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { subjectOf } from "../../dist/inspect/subjects.js";
import { checkKernel } from "../../dist/kernel/check.js";
import { formatKernel } from "../../dist/kernel/print.js";
import { listingsOf } from "../support/listings.js";
import { kernelsOf } from "../support/plans.js";

const norms = (x) => x.square().sum(1).sqrt();
const [kernel] = kernelsOf(norms, torch.ones([3, 5]));
const [loop, root, store] = kernel.body;

test("a kernel prints as a program", () => {
  assert.equal(
    formatKernel(kernel),
    `kernel(buffer0: float32[], buffer1: out float32[]):
  rows i0 < 3:
    reduce i1 < 5:
      v0: float32 = buffer0[5 * i0 + i1]
      v1: float32 = mul(v0, v0)
      total0: float32 add= v1
    v2: float32 = sqrt(total0)
    buffer1[i0] = v2`,
  );
});

const FAULTS = {
  "v1 is not defined": { body: [loop, { ...root, operands: ["v1"] }, store] },
  "v2 is defined twice": { body: [loop, root, root, store] },
  "the result is float32": { body: [loop, { ...root, type: "float64" }, store] },
  "buffer0 may only be read": { body: [loop, root, { ...store, buffer: "buffer0" }] },
  "v2 is float32, not bool": { body: [loop, root, { ...store, guard: "v2" }] },
  "rows that collide have an inner loop": { collides: true },
};

for (const [fault, change] of Object.entries(FAULTS))
  test(`the checker finds that ${fault}`, () =>
    assert.throws(
      () => checkKernel({ ...kernel, ...change }),
      ({ message }) => message.includes(fault),
    ));

test("a program's listings depend on the program alone", () => {
  const listingsFor = (fn) => {
    const { programs } = subjectOf("", torch.jit(fn));
    programs.prepare(undefined, [torch.ones([3, 5])]);
    return listingsOf(programs.latest);
  };
  const [first, other, again] = [norms, (x) => x.exp(), norms].map(listingsFor);
  assert.deepEqual(again, first);
  for (const part of Object.keys(first)) if (part !== "plan") assert.notEqual(other[part], first[part], part);
});

// Float32 products are exact to float32 unless the user allows TF32.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";

test("a compiled product follows the precision that is set when it runs", (context) => {
  context.after(() => torch.setFloat32MatmulPrecision("highest"));
  // TF32 has no bit for the last term, and only large products on CUDA use it.
  const [exact, size] = [1 + 2 ** -13, device === "cuda" ? 1024 : 8];
  const operands = [torch.full([size, size], exact), torch.eye(size)];
  const corner = torch.jit((a, b) => a.matmul(b).max());
  const results = ["highest", "high", "medium", "highest"].map((level) => {
    torch.setFloat32MatmulPrecision(level);
    assert.equal(torch.getFloat32MatmulPrecision(), level);
    return corner(...operands).item();
  });
  const rough = device === "cuda" ? 1 : exact;
  assert.deepEqual(results, [exact, rough, rough, exact]);
});

test("the precision takes only PyTorch's names, and only outside a trace", () => {
  assert.throws(() => torch.setFloat32MatmulPrecision("tf32"), /takes "highest", "high" or "medium", but got tf32/);
  assert.throws(
    torch.jit(() => torch.setFloat32MatmulPrecision("high")),
    /outside jit/,
  );
  assert.equal(torch.getFloat32MatmulPrecision(), "highest");
});

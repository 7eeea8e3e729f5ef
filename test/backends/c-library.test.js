import { describe, test } from "node:test";
import { DTYPES } from "../../dist/base/dtype.js";
import { defaultStream } from "../../dist/device/stream.js";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { assertAsJavaScript, filled, MATMUL_TYPES, scrambled } from "./cases/compare.js";
import { blank } from "./cases/inputs.js";
import { assertMatmuls, assertSorts } from "./cases/library.js";

describe("the C library agrees with JavaScript", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS) {
    for (const dtypes of MATMUL_TYPES) {
      test(`${isa}: products of ${dtypes.join(" in ")}`, () => {
        assertMatmuls(backend, dtypes);
      });
    }
  }

  test("copies that threads share", () => {
    const [backend] = BACKENDS.values();
    for (const bytes of [5, 2 ** 19, 2 ** 21 + 3]) {
      const arrays = [blank("uint8", bytes), filled("uint8", bytes, (i) => scrambled(i, 256))];
      assertAsJavaScript(backend, `${bytes} bytes`, arrays, (each, [target, source]) =>
        each.copy(target, source, bytes, defaultStream),
      );
    }
  });

  for (const dtype of DTYPES) {
    test(`sorting ${dtype}`, () => {
      const [backend] = BACKENDS.values();
      assertSorts(backend, dtype);
    });
  }
});

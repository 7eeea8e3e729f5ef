// Launches a kernel on a buffer that is one element short.

import { defaultStream } from "../../../dist/device/stream.js";
import { apply, kernel, load, store } from "../cases/build.js";
import { launchOf } from "../cases/compare.js";
import { BACKENDS } from "./harness.js";

const backend = [...BACKENDS.values()].at(-1);
const body = [load("x", "float32", "xs", "i"), apply("y", "float32", "neg", "x"), store("out", "i", "y")];
const [launch] = backend.compile(
  [kernel({ inputs: { xs: "float32" }, outputs: { out: "float32" }, indices: ["n"], rows: { i: "n" }, body })],
  defaultStream,
);
launch(launchOf([backend.allocate(4 * 98), backend.allocate(4 * 99)], { scalars: [99] }));

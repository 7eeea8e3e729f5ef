// Which of NVIDIA's libraries serves a card. Stand-ins are built with the C compiler, so no GPU is needed.

import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { candidates, loadComponent, majorsFor } from "../../dist/backends/cuda/api/libraries.js";
import { NVRTC } from "../../dist/backends/cuda/api/nvrtc.js";
import { systemToolchain } from "../../dist/host/toolchain.js";
import { folderWith } from "../support/folders.js";
import { needsCompiler } from "./c/harness.js";

const card = (capability, driverMajor = 13) => ({ name: "Some Card", capability, driverMajor });
const STAND_IN = { ...NVRTC, fileName: (major) => `libstandin.so.${major}` };

function withEnvironment(t, variables) {
  const before = process.env;
  process.env = variables;
  t.after(() => Object.assign(process, { env: before }));
}

test("the versions are those that both the card and its driver run, and an older card is refused by name", () => {
  assert.deepEqual([card(75), card(90, 12), card(70), card(61)].map(majorsFor), [[13, 12], [12], [12], [12]]);
  assert.throws(() => majorsFor(card(52)), /Some Card, sm_52\) is too old: sm_60/);
});

test("a library that is not there is named, with the cure for this card", () => {
  assert.throws(() => loadComponent(STAND_IN, card(90)), /libstandin.so.13 or libstandin.so.12.*CUDA_HOME/);
  assert.throws(() => loadComponent(STAND_IN, card(70)), /\(libstandin.so.12\).*sm_70.*nvidia-cuda-nvrtc-cu12/);
});

test("CUDA_HOME comes first, and then the newest version, from wherever pip may have put it", needsCompiler, (t) => {
  const inPip = (prefix) => `${prefix}/lib/python3.12/site-packages/nvidia/part/lib/new`;
  const paths = [
    "toolkit/lib64/old",
    "target/nvidia/part/lib/new",
    ...["venv", "system", ".local", ".pyenv/versions/3.12.1"].map(inPip),
    "system/lib64/python3.12/dist-packages/nvidia/part/lib/old",
  ];
  const HOME = folderWith(t, Object.fromEntries([...paths, "system/bin/python3"].map((path) => [path, ""])));
  const [CUDA_HOME, PYTHONPATH, VIRTUAL_ENV, PATH] = ["toolkit", "target", "venv", "system/bin"].map((name) =>
    join(HOME, name),
  );
  withEnvironment(t, { HOME, CUDA_HOME, PYTHONPATH, VIRTUAL_ENV, PATH });
  const found = [...candidates(["new", "old"])].filter((path) => dirname(path) !== ".");
  assert.deepEqual(
    found,
    paths.map((path) => join(HOME, path)),
  );
});

test("an NVRTC that is too old for the card is passed over, or else named", needsCompiler, (t) => {
  const knowing = (newest) =>
    systemToolchain()
      .build(`int nvrtcGetNumSupportedArchs(int *count) { *count = 2; return 0; }
        int nvrtcGetSupportedArchs(int *known) { known[0] = 60, known[1] = ${newest}; return 0; }
        int newest(void) { return ${newest}; }`)
      .output();
  const folder = folderWith(t, { "a/lib/libstandin.so.12": knowing(90), "b/lib/libstandin.so.12": knowing(120) });
  withEnvironment(t, { CUDA_HOME: join(folder, "a"), CONDA_PREFIX: join(folder, "b") });
  const chosenFor = (capability) => loadComponent(STAND_IN, card(capability, 12)).func("int newest()")();
  assert.deepEqual([60, 90, 120].map(chosenFor), [90, 90, 120]);
  assert.throws(() => chosenFor(130), /Some Card, sm_130.*a.lib.* only for sm_60 to sm_90.* only for sm_60 to sm_120/);
});

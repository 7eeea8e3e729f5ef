// Times one workload in this process, and prints a line of JSON for each way: measure.js ROOT DEVICE WORKLOAD

import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { workload } from "./kernels.js";

const SETS = 4;

const [root, device, name] = process.argv.slice(2);
const importFromRoot = (entry) => import(pathToFileURL(createRequire(resolve(root, "package.json")).resolve(entry)));

/** Rotates over the input sets and waits for the device after each batch. Gives the median batch, in ms a call. */
function measure(fn, sets) {
  function batch(calls) {
    const start = performance.now();
    for (let i = 0; i < calls; i++) fn(...sets[i % SETS]);
    torch.synchronize();
    return (performance.now() - start) / calls;
  }
  const firstMs = batch(1);
  batch(SETS);
  const warm = performance.now() + 1000;
  while (performance.now() < warm) batch(SETS);
  const calls = SETS * Math.max(1, Math.min(500, Math.round(30 / SETS / batch(SETS))));
  const deadline = performance.now() + 2000;
  const times = [];
  while (times.length < 3 || (times.length < 11 && performance.now() < deadline)) times.push(batch(calls));
  return { ms: times.sort((a, b) => a - b)[times.length >> 1], firstMs };
}

/** Compares in plain JavaScript, so that a fault in the package can't vouch for itself. Huge results are sampled. */
function assertAgree(compiled, eager) {
  const elements = (tensor) => (tensor.numel() > 2 ** 26 ? tensor.flatten().unfold(0, 1, 101) : tensor).data();
  for (const [i, tensor] of [eager].flat().entries()) {
    const [want, got] = [elements(tensor), elements([compiled].flat()[i])];
    if (want.length !== got.length) throw new Error("jit and eager differ in size");
    const tolerance = tensor.dtype === "bfloat16" ? 5e-2 : tensor.dtype === "float32" ? 1e-3 : 0;
    const typical = want.reduce((sum, value) => sum + Math.abs(Number(value)), 0) / want.length;
    let wrong = 0;
    for (let j = 0; j < want.length; j++) {
      const [a, b] = [Number(want[j]), Number(got[j])];
      if (!(Math.abs(a - b) <= tolerance * (typical + Math.abs(a)))) wrong++;
    }
    // Rounding may move a value over a bucket's edge, or a token to another expert.
    const allowed = tensor.dtype === "bfloat16" ? 1e-2 : tolerance && 1e-4;
    if (wrong > want.length * allowed) throw new Error(`jit and eager differ in ${wrong} of ${want.length} elements`);
  }
}

const torch = await importFromRoot("fulmen");
torch.manualSeed(0);
const { fn, inputs, compilesItself, steps } = await workload(name, torch, device, () =>
  importFromRoot("fulmen/models"),
);
const sets = Array.from({ length: SETS }, inputs);
const report = (peer, result) => console.log(JSON.stringify({ workload: name, peer, ...result }));
torch.synchronize();
if (compilesItself) report("fulmen", measure(fn, sets));
else {
  const compiled = torch.jit(fn);
  const result = measure(compiled, sets);
  if (!steps) assertAgree(compiled(...sets[1]), fn(...sets[1]));
  else if (!Number.isFinite(compiled(...sets[1]).item())) throw new Error("the loss is not finite");
  report("fulmen", result);
  report("fulmen eager", measure(fn, sets));
}

// Times the factorizations, beside PyTorch's if `PYTHON` names one that has `torch`.
//   node bench/linalg.js [SIZE] [DEVICE]

import { execFileSync } from "node:child_process";
import * as torch from "../dist/node/index.js";

const [size, device] = [Number(process.argv[2] ?? 512), process.argv[3] ?? "cpu"];
const RUNS = 7;

/** Each is a function of `linalg`, and the names of its arguments. */
const CALLS = [
  ["cholesky", "positive"],
  ["lu", "a"],
  ["solve", "a", "a"],
  ["inv", "a"],
  ["slogdet", "a"],
  ["qr", "a"],
  ["eigh", "positive"],
  ["eigvalsh", "positive"],
  ["svd", "a"],
  ["svdvals", "a"],
  ["pinv", "a"],
  ["lstsq", "a", "a"],
];

const PEER = `
import json, sys, time, torch
a = torch.randn(${size}, ${size}, device="${device}")
inputs = {"a": a, "positive": a @ a.T + torch.eye(${size}, device="${device}")}
def once(name, *args):
    start = time.perf_counter()
    getattr(torch.linalg, name)(*(inputs[each] for each in args))
    if a.is_cuda: torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)
print([min(once(*call) for _ in range(${RUNS})) for call in json.loads(sys.argv[1])])`;

const a = torch.randn([size, size], { device });
const inputs = { a, positive: a.matmul(a.T).add(torch.eye(size, { device })) };

function once(name, ...args) {
  const start = performance.now();
  torch.linalg[name](...args.map((each) => inputs[each]));
  torch.synchronize();
  return performance.now() - start;
}

const { PYTHON } = process.env;
const theirs = PYTHON ? JSON.parse(execFileSync(PYTHON, ["-c", PEER, JSON.stringify(CALLS)])) : [];
const rounded = (value) => value && Number(value.toPrecision(3));
const rows = CALLS.map((call, i) => {
  const first = once(...call);
  torch.finishCompiling();
  const ours = Math.min(...Array.from({ length: RUNS }, () => once(...call)));
  const row = { "first call, ms": first, ms: ours, "PyTorch, ms": theirs[i], ratio: theirs[i] && ours / theirs[i] };
  return [call[0], Object.fromEntries(Object.entries(row).map(([name, value]) => [name, rounded(value)]))];
});
console.table(Object.fromEntries(rows));

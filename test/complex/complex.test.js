import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendShare } from "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, counted, ramp } from "../support/tensors.js";
import { agree, answerTo, CALLS } from "./calls.js";

const ANSWERS = readFileSync(new URL("answers.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map(JSON.parse);
const { assertClose } = torch.testing;
const z = (...shape) =>
  torch.complex(
    ramp(...shape).sin(),
    ramp(...shape)
      .cos()
      .add(0.5),
  );

test("values and gradients are PyTorch's", () => {
  const calls = new Map(CALLS.map((call) => [call.name, call]));
  const known = ANSWERS.filter(([name]) => calls.has(name));
  assert.ok(known.length > 200);
  const answered = new Set(known.map(([name]) => name));
  for (const { name, mayBeRefused } of CALLS) assert.ok(mayBeRefused || answered.has(name), `${name} has no answer`);
  for (const [i, [name, ...wanted]] of backendShare(known).entries()) {
    const answer = answerTo(calls.get(name), i % 2 ? torch.jit : undefined);
    assert.ok(agree(answer, wanted), `${name} gives ${answer}, not ${wanted}`);
  }
});

test("what has no complex form is refused, and no imaginary part is dropped unasked", () => {
  for (const call of [(a) => a.lt(0), (a) => a.floor(), (a) => a.max(), (a) => a.sum({ dtype: "float32" })])
    assert.throws(() => call(z(3)), /not defined for complex numbers/);
  // A matrix's singular values are not those of its magnitudes.
  for (const call of [(a) => torch.linalg.norm(a, 2), (a) => torch.linalg.norm(a, "nuc"), (a) => a.norm("nuc")])
    assert.throws(() => call(z(3, 3)), /not defined for complex numbers/);
  assert.throws(() => ramp(3).add_(z(3)), /complex64, which can't be stored in float32/);
  assert.throws(() => z(1).item(), /read real and imag/);
  assert.throws(() => z(2).real.zero_(), /give a copy/);
  assert.throws(() => torch.fft.rfft(z(4)), /rfft: it is not defined for complex/);
  assert.throws(() => torch.istft(z(5, 3), 8, 8, { window: torch.hannWindow(8) }).data(), /leave a gap/);
});

test("writes reach views, and tensors are made, promoted and shown", () => {
  const a = torch.zeros([2, 2], { dtype: "complex64" });
  a.index(1).copy_(torch.complex(torch.tensor([1, -2]), torch.tensor([-0.5, 3])));
  a.at(a.abs().lt(2)).add_(1);
  assert.equal(String(a.cpu()), "tensor([[ 1.+0.0000j,  1.+0.0000j],\n        [ 2.-0.5000j, -2.+3.0000j]])");
  assert.deepEqual([...a.T.data()], [1, 0, 2, -0.5, 1, 0, -2, 3]);
  assert.deepEqual([...torch.tensor([1, 2], { dtype: "complex64" }).data()], [1, 0, 2, 0]);
  assert.equal(torch.promoteTypes("complex64", "float64"), "complex128");
  torch.manualSeed(0);
  const parts = torch.viewAsReal(torch.randn([4000], { dtype: "complex64" }));
  assertClose(parts.T.matmul(parts).div(4000), torch.eye(2).mul(0.5), { atol: 0.04, rtol: 0 });
});

test("magnitudes and quotients don't overflow on the way", () => {
  const large = torch.complex(torch.tensor([3e30, 3e-30]), torch.tensor([4e30, 4e-30]));
  assertClose(large.abs(), torch.tensor([5e30, 5e-30]), { atol: 0, rtol: 1e-6 });
  assertClose(large.div(large), torch.onesLike(large));
  const slope = torch.grad((a) => a.abs().sum())(torch.zeros([1], { dtype: "complex64" }));
  assert.deepEqual([...slope.data()], [0, 0]);
});

test("branches, loops, masks, vmap and jvp take complex values", () => {
  const iterate = (c) => {
    const [last, all] = torch.scan((w, x) => [w.square().mul(0.1).add(x), w], torch.zerosLike(c.index(0)), c);
    return torch.cond(
      last.abs().sum().gt(1),
      () => all.mul(last),
      () => all.neg(),
    );
  };
  const looped = (c) => {
    const all = [torch.zerosLike(c.index(0))];
    for (const x of c) all.push(all.at(-1).square().mul(0.1).add(x));
    const last = all.pop();
    return torch.stack(all).mul(last);
  };
  const everyWay = (f) => (c) => [
    torch.grad((x) => f(x).abs().sum())(c),
    torch.jvp(f, [c], [c.conj()])[1],
    torch.vmap(f)(torch.stack([c, c.flip(0)])),
    f(c).index(c.real.gt(0)).sum(),
  ];
  assertClose(torch.jit(everyWay(iterate))(z(4, 3)), everyWay(looped)(z(4, 3)), { atol: 1e-4, rtol: 1e-4 });
});

test("one program gives the spectra of signals of any length, which istft undoes", () => {
  const window = torch.hannWindow(16);
  const there = torch.jit((x) => torch.istft(torch.stft(x, 16, { window }), 16, { window, length: x.symSize(0) }), {
    dynamic: true,
  });
  const signals = [40, 77].map((length) => ramp(length).sin());
  const { compiles, result } = counted(() => signals.map((x) => there(x)));
  assert.equal(compiles, 1);
  assertTensors(result, signals, 1e-4);
});

test("complex tensors are saved and loaded", async (t) => {
  const [a, folder] = [z(2, 3).T, scratch(t)];
  await torch.save({ a }, join(folder, "a.pt"));
  await torch.saveNpy(a, join(folder, "a.npy"));
  assertClose([(await torch.load(join(folder, "a.pt"))).a, await torch.loadNpy(join(folder, "a.npy"))], [a, a]);
});

// The least programs that show faults of kinds which the fuzzer looks for.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, f32 } from "../support/tensors.js";

const { jit, vmap, grad, cond, whileLoop, tensor } = torch;

test("a scatter of a tensor into itself reads the old values", () => {
  const x = tensor([1, 2, 4]);
  assertTensors(x.scatterAdd_(0, [1, 2, 0], x), f32([5, 3, 6]));
});

test("lazy steps share no program between a whole number and a fraction", () => {
  const filled = [1, 2, 0.5].map((value) => torch.lazy(() => torch.ones([1]).fill_(value)).item());
  assert.deepEqual(filled, [1, 2, 0.5]);
});

test("no gradient passes through what has been overwritten whole", () => {
  const x = tensor([1, 2]).requiresGrad_();
  x.clone().fill_(3).add(x).sum().backward();
  assertTensors(x.grad, f32([1, 1]));
});

test("a loop has derivatives, by what it carries and what it closes over", () => {
  const power = (x, n) =>
    whileLoop(
      (i) => i.lt(n),
      (i, y) => [i.add(1), y.mul(x)],
      [torch.zerosLike(n), x.mul(2)],
    )[1];
  const [x, n] = [tensor([2, 3, 5]), tensor([2, 1, 0])];
  assertTensors(jit(vmap(grad(power)))(x, n), f32([24, 12, 2]));
  assertTensors(vmap(grad(grad(power)))(x, n), f32([24, 4, 0]));
  const leaf = tensor(2).requiresGrad_();
  jit(power)(leaf, tensor(2)).backward();
  assertTensors(leaf.grad, f32(24));
});

test("a branch's checks run where it is taken, used or not, mapped or folded", () => {
  const largest = (x) => x.index(x.gt(0)).amax();
  const f = (flag, x) =>
    [
      cond(
        flag,
        () => largest(x),
        () => x.sum(),
      ),
      x.sum(),
    ][1];
  const x = tensor([
    [1, -1],
    [-1, -1],
  ]);
  assertTensors(vmap(f)(tensor([true, false]), x), f32([0, -2]));
  assert.throws(() => vmap(f)(tensor([true, true]), x).data(), /amax/);
  assert.throws(() => jit(f)(tensor(true), x.index(1)).data(), /amax/);
  assert.throws(() => jit((row) => f(tensor([1, 2]).sum().gt(0), row))(x.index(1)).data(), /amax/);
});

test("a check of a single value does not fail a call in which nothing uses that value", () => {
  const f = (x) => {
    const chosen = x.index(x.gt(0));
    return chosen.remainder(x.gt(0).sum());
  };
  assert.deepEqual(jit(f)(tensor([-1, -2])).tolist(), []);
  assert.deepEqual(jit(f)(tensor([3, 4])).tolist(), [1, 0]);
});

test("a loss over an empty selection has a gradient of zero", () => {
  const losses = [(x) => x.sum(), (x) => x.exp().mul(2).sum(), (x) => x.T.matmul(x).sum(), (x) => x.softmax(1).sum()];
  for (const loss of [...losses, ...losses.map((each) => jit(each))]) {
    const x = tensor([[-1, -2]]).requiresGrad_();
    loss(x.index(x.sum(1).gt(0))).backward();
    assertTensors(x.grad, f32([[0, 0]]));
  }
});

test("large transposed operands give what their copies do", () => {
  const whole = (...shape) => torch.randint(-9, 10, shape).float();
  const programs = [
    (x, y) => x.add(y).mul(x.contiguous().flip([0])),
    (x, y) => [x.mul(y).sum(), x.argmax(), x.index(y.gt(0)).sum(), x.gt(y).any(), x.add(y.index(0)).amax()],
    (x, y) => torch.where(x.gt(y)),
    (x) => [x.sub(x.amax(-1, true)), x.sum(0), x.cumsum(-1), x.flatten().cumsum(0)],
    (x, y) => [x.to("int8").add(y.to("int8")), x.double().maximum(y)],
  ];
  for (const make of [() => whole(256, 320).T, () => whole(3, 131, 203).permute(2, 0, 1)]) {
    const args = [make(), make()];
    for (const program of programs)
      assertTensors(jit(program)(...args), jit(program)(...args.map((x) => x.contiguous())));
  }
});

test("a number that an integer type can't hold is refused wherever it would become an element", () => {
  const [x, mask] = [tensor([1, 2], { dtype: "uint8" }), tensor([true, false])];
  const stores = [
    (v) => x.clamp(0, v),
    (v) => x.maskedFill(mask, v),
    (v) => x.clone().fill_(v),
    (v) => torch.where(mask, x, v),
    (v) => x.indexFill(0, [0], v),
    (v) => x.at(mask).set(v),
  ];
  for (const store of stores) {
    for (const fitting of [1, 2, 255]) store(fitting);
    assert.throws(() => store(256), /256 is out of range for uint8/);
  }
  assert.throws(() => x.long().maskedFill(mask, -Infinity), /out of range for int64/);
});

test("a flat function gives its leaf a gradient of zero", () => {
  const step = (x) => x.floor().add(x.sign()).sum().backward();
  for (const run of [step, jit(step)]) {
    const x = tensor([1.5, -2]).requiresGrad_();
    run(x);
    assertTensors(x.grad, f32([0, 0]));
  }
});

test("selections of selections, and labels of selected rows, need no size", () => {
  const x = tensor([
    [1, -2, 4],
    [2, 0.5, -1],
    [-1, -1, 3],
  ]);
  const labels = tensor([2n, 0n, 1n]);
  const programs = [
    (row) => [row.index(row.gt(0))].map((kept) => kept.index(kept.lt(3)).square().sum())[0],
    (row) => x.mul(row).index(row.gt(0)).flatten().sum(),
    (row) => torch.nn.functional.crossEntropy(x.mul(row).index(row.gt(0)), labels.index(row.gt(0))),
    (row) =>
      torch.nn.functional
        .layerNorm(x.mul(row).index(row.gt(0)), [3], row)
        .sin()
        .sum(),
    (row) => x.mul(row).index(row.gt(0)).logSoftmax(1).softmax(1).sin().sum(),
    (row) => row.index(row.gt(0)).logSoftmax(0).sin().sum(),
  ];
  const byTape = (f) => (row) => {
    const leaf = row.clone().requiresGrad_();
    f(leaf).backward();
    return leaf.grad;
  };
  for (const f of programs) {
    assertTensors(vmap(f)(x), torch.stack([...x].map((row) => f(row))));
    assertTensors(vmap(grad(f))(x), torch.stack([...x].map(byTape(f))));
    assertTensors(grad((all) => vmap(f)(all).sum())(x), torch.stack([...x].map(byTape(f))));
  }
});

test("misuse is named", () => {
  const weight = tensor([1, 2]).requiresGrad_();
  assert.throws(
    () => vmap((row) => [row.mul(weight).sum().backward(), row][1])(torch.ones([2, 2])),
    /backward: inside vmap/,
  );
  assert.throws(() => jit((x) => x.index(x.gt(0)).chunk(2))(weight), /read by chunk at corners/);
  const afterFailure = () => {
    const unread = weight.detach().mul(2);
    assert.throws(() => weight.detach().index(weight.long()).tolist(), /range/);
    return unread.tolist();
  };
  if (device === "cpu")
    assert.throws(() => torch.lazy(afterFailure), /step that was to compute this tensor failed.*range/);
});

test("a large constant can be read", () => {
  assertTensors(jit((x) => x.mul(torch.ones([1000, 1000]).sum().item()))(tensor(2)), f32(2e6));
});

test("a write to no elements of an expanded tensor leaves it alone", () => {
  const write = jit((x, like) => void x.expand([like.symSize(0)]).fill_(5), { dynamic: true });
  const written = (length) => {
    const x = tensor(1);
    write(x, torch.ones([length]));
    return x.item();
  };
  assert.deepEqual([written(1), written(0)], [5, 1]);
});

test("a branch's result can be mapped over by branches that give it back", () => {
  const either = (x) =>
    cond(
      x.sum().gt(0),
      () => x.clone(),
      () => x.clone(),
    );
  const x = tensor([
    [1, 2],
    [-3, 1],
  ]);
  assertTensors(jit(vmap((y) => vmap(either)(either(y))))(x), x);
});

test("a write whose values are computed first keeps their reductions apart from its rows", () => {
  const square = () =>
    tensor([
      [3, 1, 2],
      [1, 2, 4],
      [0, 5, 1],
    ]);
  const doubled = (x) => {
    const top = x.topk(1, 1).values;
    return top.scatterAdd(1, top.long().remainder(1), top);
  };
  assertTensors(jit(doubled)(square()), f32([[6], [8], [10]]));
  const summed = (x) => {
    x.select(0, 0).copy_(x.sum(1).mul(2));
    return x.index(0);
  };
  assertTensors(jit(summed)(square()), f32([12, 14, 12]));
  const centred = (x) => {
    const rows = x.narrow(0, 0, 2);
    x.narrow(0, 1, 2).copy_(rows.sub(rows.amax(1, true)));
    return x.index(2);
  };
  assertTensors(jit(centred)(square()), f32([-3, -2, 0]));
});

test("a branch can pass on the result of an earlier one that has checks", () => {
  const f = (x, index) => {
    const picked = cond(
      x.sum().gt(0),
      () => x.index(index),
      () => x.index(index).neg(),
    );
    const same = () => picked.clone();
    return cond(x.sum().gt(9), same, () => cond(torch.zeros([0]).any(), same, same));
  };
  assertTensors(jit(f)(tensor([1, 2]), torch.arange(1, 2)), f32([2]));
});

test("a requirement that constants fail is reported by the run", () => {
  const windows = jit(vmap((x) => x.bincount().unfold(0, 3, 2).clone()));
  assert.throws(() => windows(torch.zeros([2, 0], { dtype: "int64" })).tolist(), /window of size 3/);
});

test("any part of a cube can be overwritten with a reduction of the cube", () => {
  const parts = [(x) => x.index(1), (x) => x.select(1, 0), (x) => x.select(2, 2), (x) => x.diagonal(), (x) => x.mT];
  const reductions = [0, 1, 2].flatMap((dim) => [
    (x) => x.sum(dim),
    (x) => x.amax(dim).mul(2),
    (x) => x.index(0).sub(x.sum([dim, (dim + 1) % 3]).unsqueeze(1)),
    (x) => x.sub(x.amin(dim, true)).sum(dim).add(1),
  ]);
  const writes = [
    ...parts.map((part) => (x, values) => part(x).copy_(values)),
    (x, values) => x.indexAdd_(0, torch.arange(1, 2), values.unsqueeze(0)),
  ];
  const cube = () => torch.arange(27).mul(7).remainder(11).float().reshape([3, 3, 3]);
  for (const reduce of reductions) {
    const writeEach = (...cubes) => cubes.map((x, i) => writes[i](x, reduce(x)));
    const [eager, compiled] = [writes.map(cube), writes.map(cube)];
    writeEach(...eager);
    jit(writeEach)(...compiled);
    assertTensors(compiled, eager);
  }
});

test("a check runs although its value is spread over nothing", () => {
  const lowered = jit((x) => x.index(x.gt(0)).sub(x.index(x.gt(0)).amax()));
  assertTensors(lowered(tensor([1, -2, 4])), f32([-3, 0]));
  assert.throws(() => lowered(tensor([-1, -2, -4])).data(), /no element to choose from/);
  const overAll = jit((x) => x.sub(x.index(x.gt(0)).amax()), { dynamic: true });
  assertTensors(overAll(tensor([1, -2])), f32([0, -3]));
  assert.throws(
    () =>
      overAll(torch.zeros([0]))
        .sum()
        .data(),
    /no element to choose from/,
  );
});

test("asStrided refuses a transform's copy of an argument that lies otherwise in memory", () => {
  const x = torch.arange(6).float().view(2, 3);
  const firstTwo = (y, offset) => y.asStrided([2], [1], offset);
  const slope = grad((y, offset) => firstTwo(y, offset).square().sum());
  assertTensors(
    slope(x),
    f32([
      [0, 2, 0],
      [0, 0, 0],
    ]),
  );
  assertTensors(slope(x.index(1)), f32([6, 8, 0]));
  assertTensors(
    vmap(firstTwo)(x),
    f32([
      [0, 1],
      [3, 4],
    ]),
  );
  const wrong = [
    () => slope(x.t()),
    () => jit(slope)(x.t()),
    () => slope(x.index(1), 0),
    () => vmap(firstTwo, { inDims: 1 })(x),
    () => vmap(slope)(x.t()),
  ];
  for (const call of wrong) assert.throws(call, /asStrided.*contiguous copy/);
});

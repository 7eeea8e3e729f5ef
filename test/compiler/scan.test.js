import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, counted, ramp } from "../support/tensors.js";

function looped(body, init, xs) {
  let carry = init;
  const ys = xs.a.unbind(0).map((a, i) => {
    const [next, y] = body(carry, { a, b: xs.b.index(i) });
    carry = next;
    return y;
  });
  return [carry, torch.stack(ys)];
}

const network = (scan) => (w, a, b) => {
  const body = ([h, count], x) => [[h.matmul(w).add(x.a).tanh(), count.add(1)], h.mul(x.b).mul(count)];
  const [[h], ys] = scan(body, [w.index(0), torch.tensor(0n)], { a, b });
  return h.sum().add(ys.cumsum(0).sin().sum());
};

const inputsOf = (length) => [ramp(3, 3).sin(), ramp(length, 3).cos(), ramp(length).sin()];
const withGradients = (loss) => torch.gradAndValue(loss, { argnums: [0, 1, 2] });

test("one program gives a loop's value and gradients for every length", () => {
  const compiled = torch.jit(withGradients(network(torch.scan)), { dynamic: true });
  const inputs = [5, 1, 9].map(inputsOf);
  const { compiles, result } = counted(() => inputs.map((each) => compiled(...each)));
  assert.equal(compiles, 1);
  assertTensors(
    result,
    inputs.map((each) => withGradients(network(looped))(...each)),
    1e-4,
  );
});

test("it works outside jit, with backward(), vmap and jvp", () => {
  const [w, a, b] = inputsOf(4);
  const [actual, expected] = [torch.scan, looped].map(network).map((loss) => {
    const leaf = w.clone().requiresGrad_();
    loss(leaf, a, b).backward();
    const mapped = torch.vmap(torch.grad(loss), { inDims: [null, 0, null] })(w, torch.stack([a, a.neg()]), b);
    return [leaf.grad, mapped, torch.jvp(loss, [w, a, b], [w, a, b])];
  });
  assertTensors(actual, expected, 1e-4);
});

test("no rows give the first carry and empty results, and y may be null", () => {
  const [carry, ys] = torch.scan((sum, x) => [sum.add(x), sum], torch.ones([2]), torch.ones([0, 2]));
  assert.deepEqual(
    [carry.tolist(), ys.shape],
    [
      [1, 1],
      [0, 2],
    ],
  );
  const [total, nothing] = torch.scan((sum, x) => [sum.add(x), null], torch.zeros([]), torch.ones([7]));
  assert.deepEqual([total.item(), nothing], [7, null]);
});

test("a check in the body fails though nothing is carried", () => {
  const lookUp = torch.jit((ids) => void torch.scan((carry, id) => [carry, ramp(3).index(id)], [], ids));
  assert.throws(() => [lookUp(torch.tensor([1n, 5n])), torch.synchronize()], /out of/);
});

test("what does not fit is named", () => {
  const [x, keep] = [torch.ones([3]), (carry) => [carry, null]];
  assert.throws(() => torch.scan(keep, x, [x, torch.ones([4])]), /scan: the tensors of xs differ in length: 3 and 4/);
  assert.throws(() => torch.scan(keep, 0, x), /scan: init must hold only tensors/);
  assert.throws(() => torch.scan((carry) => carry, x, x), /scan: the body must return \["tensor", y\]/);
  assert.throws(() => torch.scan((_, row) => [row, null], x, x), /init and the body's carry must agree/);
  assert.throws(() => torch.scan((carry) => [carry, x.add_(1)], x, x), /can't write to a tensor from outside/);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import * as functions from "../../dist/ops/functions.js";
import * as both from "../../dist/ops/functions-and-methods.js";
import { IN_PLACE } from "../../dist/ops/in-place.js";
import * as methods from "../../dist/ops/methods.js";
import "../support/backend.js";
import { assertTensors, make } from "../support/tensors.js";
import { SAMPLES } from "./samples.js";

const functionsAndMethods = { ...both };

/**
 * No stored tensor can be their answer. Those that draw are in random.test.js or linalg.test.js, those of complex numbers
 * in test/complex, and the others in facts.test.js.
 */
const UNSAMPLED = `
  bernoulli bernoulli_ cauchy_ exponential_ geometric_ logNormal_ multinomial normal normal_ rand randLike randint
  randintLike randn randnLike random_ randperm uniform_
  allclose at broadcastShapes canCast cpu cuda elementSize equal finfo iinfo isFloatingPoint isSigned promoteTypes
  pcaLowrank resultType slice svdLowrank
  angle complex conj conjPhysical imag isComplex isreal polar real resolveConj viewAsComplex viewAsReal`.split(/\s+/);

test("every operator has a sample", () => {
  const { special, linalg, jagged, nn } = torch;
  const { fftshift, ifftshift } = torch.fft;
  const spaces = Object.entries({
    special,
    linalg,
    fft: { fftshift, ifftshift },
    jagged,
    "nn.functional": nn.functional,
  });
  const operators = new Map([
    ...Object.entries({ ...methods, ...functions, ...functionsAndMethods }),
    ...spaces.flatMap(([path, space]) => Object.entries(space).map(([name, fn]) => [`${path}.${name}`, fn])),
  ]);
  // One sample serves all of an operator's names.
  const covered = new Set([...SAMPLES.map(({ op }) => op), ...UNSAMPLED].map((name) => operators.get(name)));
  assert.deepEqual(
    [...operators.keys()].filter((name) => !covered.has(operators.get(name))),
    [],
  );
});

test("an in-place method stores what its function gives, through a view", () => {
  const fitting = SAMPLES.filter(
    ({ op, call, inputs: [first], want }) =>
      IN_PLACE.includes(op) &&
      call === functionsAndMethods[op] &&
      first.dtype === want.dtype &&
      `${first.shape}` === `${want.shape}`,
  );
  assert.ok(fitting.length > 80);
  for (const { op, inputs, want } of fitting.filter((_, i) => process.env.FULMEN_CPU === "js" || i % 12 === 0)) {
    const [first, ...rest] = inputs.map(make);
    const base = torch.stack([first, first], -1);
    const view = base.select(-1, 1);
    assert.equal(view[`${op}_`](...rest), view, op);
    assertTensors(base.unbind(-1), [inputs[0], want]);
  }
});

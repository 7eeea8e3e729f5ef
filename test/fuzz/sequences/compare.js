// Runs a sequence of calls with and without `jit`. The two must see the same, up to a clear refusal.

import * as torch from "../../../dist/index.js";
import { makeWorld } from "./world.js";

/** Each of these says what to do instead. */
const REFUSALS = [
  /made inside (jit|cond), whose trace has ended; to keep it/,
  /^cond: .* is read after branches that leave different things in it; read it inside/,
  /^cond: .* keys of an object/,
  /^jit: a reshape made it trace this call again.*; keep that state/,
  /^cond: it can't change an array or an object .*; assign a changed copy/,
  /^cond: it can't change .*, which no program follows; return the value/,
  /^cond: it can't set .*; set it outside/,
  /await (that|the) call first/,
];

export const sourceOf = ({ dynamic, fallback, body, result, steps }) => `
let [state, box] = [newState(), new Box()];
const owner = newFields();
owner.f = wrap(function (x, state, box, k) {
  let y = x.clone();
  ${body.join("\n  ")}
  return ${result};
}, { dynamic: ${dynamic}, fallback: ${JSON.stringify(fallback)} });

const queued = [];
const see = (...values) => seen.push(snapshot([...values, state, box, owner, ...everything()]));
const queue = (...args) => void queued.push(owner.f.async.call(owner, ...args).then((y) => y.y ?? (y instanceof torch.Tensor ? y : y[0])));
async function settle() {
  const outcomes = await Promise.allSettled(queued.splice(0));
  for (const { reason } of outcomes) if (reason) throw reason;
  if (outcomes.length > 0) see(outcomes.map(({ value }) => value));
}
function call(...args) {
  [hidden.rate, hidden.weight] = [hidden.rate + 0.25, fresh([2])];
  see(owner.f(...args), args[0]);
}
try {
  ${steps.join("\n  ")}
} finally {
  await settle();
}`;

const AsyncFunction = (async () => {}).constructor;

/** An async call of a plain function is done at once. */
const plain = (fn) =>
  Object.assign(fn, {
    async async(...args) {
      return fn.apply(this, args);
    },
  });

async function run(sequence, wrap) {
  const names = { ...makeWorld(sequence.optimizer), wrap, seen: [] };
  try {
    await new AsyncFunction(...Object.keys(names), `"use strict";${sourceOf(sequence)}`)(...Object.values(names));
    return { seen: names.seen };
  } catch (error) {
    return { seen: names.seen, error };
  }
}

/** Where two snapshots first differ. */
function difference(a, b, path, ignored) {
  if (typeof a === "number" && typeof b === "number" && Math.abs(a - b) <= 1e-7 * (1 + Math.abs(b))) return undefined;
  if (Object(a) !== a || Object(b) !== b)
    return Object.is(a, b) ? undefined : `${path} is ${a} under jit, and ${b} plain`;
  for (const key of new Set([...Object.keys(a), ...Object.keys(b)])) {
    if (key === ignored) continue;
    const isField = Array.isArray(b[key]) && typeof b[key][0] === "string";
    const found = difference(
      a[key],
      b[key],
      isField ? `${path}.${b[key][0]}` : Array.isArray(b) ? path : `${path}.${key}`,
      ignored,
    );
    if (found) return found;
  }
  return undefined;
}

/** Gives "agreed" or "refused", and throws on a fault. */
export async function compareSequence(sequence) {
  const [expected, actual] = [await run(sequence, plain), await run(sequence, torch.jit)];
  if (expected.error) throw new Error("the plain function failed", { cause: expected.error });
  if (actual.error && !REFUSALS.some((refusal) => refusal.test(actual.error.message))) throw actual.error;
  // After a refusal the calls that were queued are missing from the last snapshot.
  const compared = actual.error && sequence.steps.some((step) => step.includes("queue")) ? -1 : undefined;
  // What a cond gives requires grad if that of either branch does.
  const ignored = sequence.body.some((line) => line.includes("y = torch.cond")) ? "requiresGrad" : undefined;
  for (const [i, seen] of actual.seen.slice(0, compared).entries()) {
    const found = difference(seen, expected.seen[i], `snapshot ${i}`, ignored);
    if (found) throw new Error(`the runs differ: ${found}`);
  }
  return actual.error ? "refused" : "agreed";
}

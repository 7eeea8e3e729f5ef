import assert from "node:assert/strict";
import { test } from "node:test";
import { ffi } from "../../dist/host/ffi.js";
import { ThreadedCall } from "../../dist/host/threaded-call.js";

const posix = { skip: process.platform === "win32" && "it needs a POSIX system" };
const calleeOf = (name, ...parameters) => ({ address: ffi().load(null).symbol(name), parameters });

test("a call is made once, by the thread that gets to it first", posix, async () => {
  const [dup, close] = [calleeOf("dup", "int"), calleeOf("close", "int")];
  const closing = () => new ThreadedCall(close, [new ThreadedCall(dup, [2]).finish()]);
  const [elsewhere, contested] = [closing(), closing()];
  assert.equal(await elsewhere.start(), 0);
  // A second `close` would give -1.
  assert.equal(new ThreadedCall(close, elsewhere.values).finish(), -1);
  assert.equal(elsewhere.finish(), 0);
  const ended = contested.start();
  assert.equal(contested.finish(), 0);
  await ended;
  assert.equal(contested.finish(), 0);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { DeviceRegistry } from "../../dist/device/registry.js";
import * as torch from "../../dist/index.js";

function registry() {
  const kind = (name, isNumbered) => ({ isNumbered, count: () => 2, open: (ordinal) => ({ name, ordinal }) });
  return new DeviceRegistry().register("one", kind("one", false)).register("many", kind("many", true));
}

test("a device has one spelling, and only a numbered kind takes a number", () => {
  const canonical = (...names) => names.map((name) => registry().canonical(name));
  assert.deepEqual(canonical("one", "many", "many:0", "many:007"), ["one", "many", "many", "many:7"]);
  for (const found of canonical("one:0", "many:", "many:-1", "many:1:1", "other", "", 0, null))
    assert.equal(found, undefined);
});

test("a device is opened once, when it is first used", () => {
  const devices = registry();
  assert.deepEqual([...devices.opened], []);
  assert.equal(devices.backendOf("many:1"), devices.backendOf("many:1"));
  devices.backendOf("many");
  assert.deepEqual(
    [...devices.opened].map(({ ordinal }) => ordinal),
    [1, 0],
  );
});

test("an unknown device is refused with the names that there are", () => {
  assert.throws(() => torch.setDefaultDevice("gpu"), /unknown device "gpu": use "cpu", "cuda", "cuda:N" or "webgpu"/);
  assert.throws(() => torch.ones([1], { device: "gpu" }), /"cpu", "cuda", "cuda:N" or "webgpu"/);
});

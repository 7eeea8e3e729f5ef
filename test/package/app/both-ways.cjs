const assert = require("node:assert/strict");
const { MessageChannel } = require("node:worker_threads");
const required = { torch: require("fulmen"), models: require("fulmen/models") };

async function main() {
  const imported = { torch: await import("fulmen"), models: await import("fulmen/models") };
  for (const name of ["torch", "models"]) assert.deepEqual({ ...required[name] }, { ...imported[name] });
  assert.ok(required.models.Decoder.prototype instanceof imported.torch.nn.Module);
  assert.equal(require("fulmen/package.json").name, "fulmen");

  const { port1 } = new MessageChannel();
  assert.throws(() => port1.postMessage({ x: required.torch.ones([2]) }), /a tensor .* could not be cloned/);
}

main();

// Whatever is done to a file, it loads or is refused with a cause.

import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as torch from "../../dist/index.js";
import { ACCIDENT, SEEDED } from "../support/fuzzing.js";
import { archive, call, fixtureBytes, int, latin1, named, storage, tensor, text, tuple } from "./builders.js";

const PROTOTYPES = [Object.prototype, Array.prototype, Function.prototype];
const members = () => PROTOTYPES.map((prototype) => Reflect.ownKeys(prototype).length);

/** Every tensor must lie in its storage, and every object be plain. */
function assertSound(value, seen = new Set()) {
  if (typeof value !== "object" || value === null || seen.has(value)) return;
  seen.add(value);
  if (value instanceof torch.Tensor) {
    const last = value.shape.reduce((sum, size, dim) => sum + (size - 1) * value.stride(dim), value.storageOffset());
    const { length } = value.variable.storage;
    return assert.ok(length < 2 ** 20 && (value.numel() === 0 || last < length));
  }
  assert.ok([Object, Array, Map, Set, Uint8Array].some((kind) => Object.getPrototypeOf(value) === kind.prototype));
  for (const item of Symbol.iterator in value ? value : Object.values(value)) assertSound(item, seen);
}

async function assertLoadsOrRefuses(load, bytes) {
  const before = members();
  await load(bytes).then(assertSound, ({ message }) =>
    assert.ok(message.startsWith(`${load.name}: `) && !ACCIDENT.test(message), message),
  );
  assert.deepEqual(members(), before);
}

const FILES = {
  "checkpoint.pt": torch.load,
  "protocol-5.pt": torch.load,
  "legacy.pt": torch.load,
  "types.pt": torch.load,
  "stored.npz": torch.loadNpz,
  "deflated.npz": torch.loadNpz,
};

for (const [name, load] of Object.entries(FILES)) {
  test(`${name} with bytes overwritten, added or cut off`, { timeout: 200 * SEEDED.numRuns }, async () => {
    const whole = fixtureBytes(name);
    const position = fc.noBias(fc.nat(whole.length - 1));
    const bytes = fc.oneof(
      fc.uint8Array({ minLength: 1, maxLength: 3 }),
      fc.constantFrom("\0", "\0\0\0\0", "\xff\xff\xff\x7f", "\xff".repeat(8)).map(latin1),
      position.map((start) => whole.subarray(start, start + 12)),
    );
    const edits = fc.array(fc.tuple(position, bytes, fc.noBias(fc.nat(9))), { minLength: 1, maxLength: 3 });
    await fc.assert(
      fc.asyncProperty(position, edits, async (cut, changes) => {
        await assert.rejects(load(whole.subarray(0, cut)), /truncated|empty|damaged|is no /);
        const edit = (file, [at, added, die]) =>
          Buffer.concat([file.subarray(0, at), added, file.subarray(die === 0 ? at : at + added.length)]);
        await assertLoadsOrRefuses(load, changes.reduce(edit, whole));
      }),
      SEEDED,
    );
  });
}

const NAMES = [
  ...["tensor", "tensor_v2", "tensor_v3", "parameter", "device_tensor_from_cpu_tensor"].map(
    (kind) => `torch._utils._rebuild_${kind}`,
  ),
  ..."torch._tensor._rebuild_from_type_v2 torch.Tensor torch.Size torch.device torch.uint16 torch.LongStorage".split(
    " ",
  ),
  ..."collections.OrderedDict collections.Counter builtins.set builtins.bytearray _codecs.encode".split(" "),
];

test("any pickle of the names that are allowed", { timeout: 200 * SEEDED.numRuns }, async () => {
  const small = fc.integer({ min: -1, max: 3 });
  const { value } = fc.letrec((tie) => {
    const items = fc.array(tie("value"), { maxLength: 4 });
    const sizes = fc.array(small, { maxLength: 2 });
    const viewArguments = fc
      .tuple(small, sizes, sizes)
      .map(([offset, ...lists]) => [storage(), int(offset), ...lists.map((list) => tuple(...list.map(int)))]);
    return {
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom("N", "\x88", "h\x00", int(2), int(2n ** 62n), storage(), tensor([2], [1]), ...NAMES.map(named)),
        fc.constantFrom("__proto__", "constructor", "prototype", "toString", "then", "latin1").map(text),
        items.map((all) => `]q\x00(${all.join("")}e`),
        fc.array(fc.tuple(tie("value"), tie("value")), { maxLength: 2 }).map((all) => `}(${all.flat().join("")}u`),
        fc.tuple(fc.constantFrom(...NAMES), items).map(([name, all]) => call(name, ...all)),
        fc.tuple(fc.constantFrom(...NAMES), viewArguments, items).map(([name, ...all]) => call(name, ...all.flat())),
        fc.tuple(items, fc.constantFrom(..."Rabs01Q\x81\x85\x93")).map(([all, opcode]) => all.join("") + opcode),
      ),
    };
  });
  await fc.assert(
    fc.asyncProperty(value, (instructions) => assertLoadsOrRefuses(torch.load, archive(`}q\x00${instructions}`))),
    { ...SEEDED, numRuns: 4 * SEEDED.numRuns },
  );
});

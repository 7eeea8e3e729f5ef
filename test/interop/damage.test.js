// Whatever is done to an exported program, it loads or is refused with a cause.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { unzipRaw } from "unzipit";
import * as torch from "../../dist/index.js";
import { fixtureBytes, zip } from "../io/builders.js";
import { ACCIDENT, SEEDED } from "../support/fuzzing.js";

const bytesOf = (name) => readFileSync(new URL(`programs/fixtures/${name}.pt2`, import.meta.url));

async function entriesOf(name) {
  const { entries } = await unzipRaw(new Uint8Array(bytesOf(name)));
  const read = async (entry) => ({ name: entry.name, data: Buffer.from(await entry.arrayBuffer()).toString("latin1") });
  return Promise.all(entries.map(read));
}

/** The archive, after `edit` has changed the JSON of the entry whose name ends so. */
function edited(entries, edit, ending = "models/model.json") {
  const change = (data) => {
    const json = JSON.parse(data);
    edit(json);
    return JSON.stringify(json);
  };
  return zip(entries.map(({ name, data }) => ({ name, data: name.endsWith(ending) ? change(data) : data })));
}

const nodesOf = (json) => json.graph_module.graph.nodes;

test("unknown operators are all listed, those in branches too", async () => {
  await assert.rejects(
    torch.export.load(bytesOf("unsupported")),
    /: features\.first\.default, features\.second\.default$/,
  );
});

test("an extra file that is no text throws only when it is used", async () => {
  const entries = await entriesOf("weights");
  const name = entries.find((entry) => entry.name.endsWith("labels.txt")).name.replace("labels.txt", "logo.png");
  const { extraFiles } = await torch.export.load(zip([...entries, { name, data: "\x89PNG" }]));
  assert.deepEqual(Object.keys(extraFiles), ["labels.txt", "logo.png"]);
  assert.match(extraFiles["labels.txt"], /^gr/);
  assert.throws(() => extraFiles["logo.png"], /logo\.png: the file is not text/);
});

test("a file can name nothing but operators", async () => {
  const entries = await entriesOf("weights");
  for (const target of [
    "torch.ops.aten.constructor.default",
    "torch.ops.aten.__proto__.default",
    "torch.ops.aten.manual_seed.default",
    "torch.ops.higher_order.toString",
    "builtins.eval",
    "os.system",
  ]) {
    const file = edited(entries, (json) => Object.assign(nodesOf(json)[0], { target }));
    await assert.rejects(torch.export.load(file), /operators that are not supported/);
  }
  for (const guard of ["__import__('os').system('ls')", "process.exit(1)", "1 +", "(".repeat(1000)]) {
    const file = edited(entries, (json) => json.guards_code.push(guard));
    await assert.rejects(torch.export.load(file), /guards_code\[0\] must be an expression of sizes/);
  }
  const rename = (json) =>
    Object.assign(json.graph_module.signature.input_specs[0].parameter, { parameter_name: "__proto__.x" });
  await assert.rejects(torch.export.load(edited(entries, rename)), /__proto__/);
});

test("guards follow Python's precedence and arithmetic", async () => {
  const entries = await entriesOf("weights");
  const allows = async (guard, length) => {
    const file = edited(entries, (json) => json.guards_code.push(guard.replaceAll("N", "L['ids'].size()[0]")));
    const model = (await torch.export.load(file)).module();
    model.forward(torch.ones([length], { dtype: "int64" }));
  };
  for (const [guard, inside, outside] of [
    ["2 <= N < 4", 3, 4],
    ["-N // 2 == -2 and not N % 2 == 0", 3, 4],
    ["N - 1 - 1 == 2 ** 1 ** 2 or False", 4, 6],
    ["(N if N > 3 else 0) == max(1, 2, N)", 5, 3],
    ["math.ceil(N / 3) == math.trunc(torch.sym_float(N) * 0.5)", 4, 8],
    ["round(N / 2) == 2", 5, 7],
  ]) {
    await allows(guard, inside);
    await assert.rejects(allows(guard, outside), /exported for arguments with/, guard);
  }
});

test("other files are refused with what they are", async () => {
  const entries = await entriesOf("weights");
  const weights = "weights_config.json";
  const firstIn = (json) => Object.values(json.config)[0];
  for (const [file, cause] of [
    [
      edited(entries, (json) => Object.assign(json.schema_version, { major: 9, minor: 1 })),
      /version 9\.1, but only 8\.x/,
    ],
    [edited(entries, (json) => nodesOf(json).shift()), /uses "\w+" before anything defines it/],
    [edited(entries, (json) => firstIn(json).tensor_meta.sizes.fill({ as_int: 99 }), weights), /storage has only/],
    [edited(entries, (json) => Object.assign(firstIn(json).tensor_meta, { dtype: 9 }), weights), /complex/],
    [edited(entries, (json) => Object.assign(firstIn(json), { use_pickle: true }), weights), /Python object/],
    [zip(entries.filter(({ name }) => !name.endsWith("weight_0"))), /has no ".*weight_0"/],
    [bytesOf("weights").subarray(0, 2000), /truncated/],
    [fixtureBytes("checkpoint.pt"), /checkpoint and no program/],
    [Buffer.from("{}"), /no zip archive/],
  ])
    await assert.rejects(torch.export.load(file), cause);
});

/** Every object or array in a tree, with each of its keys. */
const placesIn = (tree) =>
  typeof tree === "object" && tree !== null
    ? Object.keys(tree).flatMap((key) => [[tree, key], ...placesIn(tree[key])])
    : [];

for (const name of ["nested", "derived", "branches", "writes-core"]) {
  test(`${name} with values of its JSON replaced`, async () => {
    const entries = await entriesOf(name);
    const position = fc.noBias(fc.nat());
    const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constantFrom(undefined, -1, 2 ** 60, "__proto__", [], {}));
    const changes = fc.array(
      fc.tuple(
        position,
        fc.oneof(
          value.map((given) => ({ given })),
          position,
        ),
      ),
      { minLength: 1, maxLength: 2 },
    );
    const ending = fc.constantFrom(
      "models/model.json",
      "models/model.json",
      "models/model.json",
      "weights_config.json",
    );
    const damage = async (where, list) => {
      const edit = (json) => {
        const places = placesIn(json);
        for (const [at, source] of list) {
          const [[owner, key], [other, otherKey]] = [places[at % places.length], places[source % places.length] ?? []];
          owner[key] = other ? structuredClone(other[otherKey]) : source.given;
        }
      };
      await torch.export.load(edited(entries, edit, where)).catch(({ message }) => {
        assert.ok(message.startsWith("export.load: ") && !ACCIDENT.test(message), message);
      });
    };
    await fc.assert(fc.asyncProperty(ending, changes, damage), SEEDED);
  });
}

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as torch from "fulmen";
import * as models from "fulmen/models";
import { entries } from "../../scripts/declarations/declarations.js";
import { scratch } from "../support/folders.js";
import { assertCompiles, assertShortErrors, HOSTS, makeProject } from "../support/typescript.js";

const tsc = fileURLToPath(new URL("../../node_modules/typescript/bin/tsc", import.meta.url));
const folder = scratch({ after });
makeProject(folder);

for (const [name, host] of Object.entries(HOSTS))
  test(`programs compile, and emit declarations, with ${name}`, () => assertCompiles(tsc, folder, host));

test("a wrong call is one short error", () => assertShortErrors(tsc, folder));

test("the declared values are the exported ones, and each declared method exists", () => {
  const isMethod = ({ calls, name, text }) => calls && !name.startsWith("[") && !/^abstract /m.test(text);
  function compare({ declarations, inner }, exported) {
    const values = declarations.filter(({ isType }) => !isType);
    const names = [...values.map(({ name }) => name), ...inner.map(({ path }) => path.at(-1))];
    assert.deepEqual(names.sort(), Object.keys(exported).sort());
    for (const { name, kind, members = [] } of values) {
      for (const member of members.filter(isMethod)) {
        const owner = kind === "class" && !member.isStatic ? exported[name].prototype : exported[name];
        assert.equal(typeof owner[member.name], "function", `${name}.${member.name}`);
      }
    }
    for (const namespace of inner) compare(namespace, exported[namespace.path.at(-1)]);
  }
  compare(entries[0], torch);
  compare(entries[1], models);
});

// Runs this folder's tests in one process, since they share an installation. `--test-name-pattern` picks some.

import { readdirSync } from "node:fs";
import { afterEach } from "node:test";
import { setTimeout } from "node:timers/promises";

// The tests block, and results would otherwise be printed only at the end.
afterEach(() => setTimeout(10));

const files = readdirSync(new URL(".", import.meta.url)).filter((name) => name.endsWith(".test.js"));
await Promise.all(files.map((name) => import(`./${name}`)));

// Packs the library and installs the tarball in a copy of `app/`, as an application would. The copy lies below the
// tools' folder, whose packages it thus finds. `TEST_TOOLS` names a folder in which the tools are kept between runs.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { root } from "../support/process.js";

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "fulmen-package-")));
export const tools = resolve(process.env.TEST_TOOLS ?? join(scratch, "tools"));
mkdirSync(tools, { recursive: true });
const apps = mkdtempSync(join(tools, "apps-"));
process.on("exit", () => {
  for (const folder of [apps, scratch]) rmSync(folder, { recursive: true, force: true });
});

const inherited = Object.entries(process.env).filter(([name]) => !/^(FULMEN_|NODE_(PATH|TEST))/.test(name));
export const env = {
  ...Object.fromEntries(inherited),
  PATH: [join(tools, "node_modules/.bin"), dirname(process.execPath), process.env.PATH].join(delimiter),
  FULMEN_CACHE_DIR: join(scratch, "cache"),
  DENO_DIR: join(scratch, "deno"),
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
  NO_COLOR: "1",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_prefer_offline: "true",
  npm_config_update_notifier: "false",
};

/** Runs a program that must succeed, and gives its output. */
export function run(cwd, [program, ...args], variables = {}) {
  const options = { cwd, env: { ...env, ...variables }, encoding: "utf8", timeout: 600_000 };
  const { status, signal, error, stdout, stderr } = spawnSync(program, args, options);
  assert.equal(status, 0, `${program} ${args.join(" ")} ended with ${error ?? signal ?? status}:\n${stdout}${stderr}`);
  return { stdout, stderr };
}

/** A new folder with no packages in it or above it. */
export const bareFolder = () => mkdtempSync(join(scratch, "bare-"));

/** A copy of the application, after `npm install` with these arguments. */
export function install(...args) {
  const folder = mkdtempSync(join(apps, "app-"));
  cpSync(join(root, "test/package/app"), folder, { recursive: true });
  run(folder, ["npm", "install", ...args]);
  return folder;
}

cpSync(join(root, "test/package/tools/package.json"), join(tools, "package.json"));
run(tools, ["npm", "install"]);

const packed = run(root, ["npm", "pack", "--ignore-scripts", "--silent", "--pack-destination", scratch]);
export const tarball = join(scratch, packed.stdout.trim().split("\n").at(-1));
export const installed = install(tarball);
export const library = join(installed, "node_modules/fulmen");

// The service reads its model from the folder that this names.
env.MODEL = join(library, "examples/mixtral-small");

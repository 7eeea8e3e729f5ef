import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/** Runs Node in the project's folder. */
export const node = (args, { env, input, uid } = {}) =>
  spawnSync(process.execPath, args, {
    cwd: root,
    env: { ...process.env, ...env },
    input,
    uid,
    encoding: "utf8",
    timeout: 240_000,
  });

/** Calls `fn(torch)` in a process of its own, which must end by itself. Gives its result, and what it warned. */
export function elsewhere(fn, env, flags = [], uid = undefined) {
  const input = `import * as torch from "fulmen"; console.log(JSON.stringify(await (${fn})(torch)) ?? null);`;
  const { status, signal, stdout, stderr } = node([...flags, "--input-type=module"], { env, input, uid });
  if (status !== 0) throw new Error(`the process ended with ${status ?? signal}: ${stderr}`);
  return { result: JSON.parse(stdout), stderr };
}

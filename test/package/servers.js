// Servers on the loopback address, which end with the test `t`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { env } from "./install.js";

/** Starts a tool's server, and gives the address that it prints. */
export function serve(t, cwd, [program, ...args], variables) {
  const child = spawn(program, args, { cwd, env: { ...env, ...variables }, stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(child, "exit");
  t.after(() => child.kill() && ended);
  return new Promise((resolve, reject) => {
    let output = "";
    child.stdout.on("data", (text) => {
      output += text;
      const [, address] = /(http:\/\/127\.0\.0\.1:\d+)\D/.exec(output) ?? [];
      if (address) resolve(address);
    });
    ended.then(() => reject(new Error(`${program} ended:\n${output}`)), reject);
  });
}

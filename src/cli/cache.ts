import { parseArgs } from "node:util";
import { UsageError } from "../base/errors.js";

import { allows, cachedFiles, openCache, pruneCache } from "../host/disk-cache.js";

import { formatBytes } from "../inspect/units.js";

export function describeCache(): string {
  const folder = openCache();
  const files = cachedFiles(folder);
  const entries = files.filter(({ name }) => name.endsWith(".key")).length;
  const size = formatBytes(files.reduce((sum, { bytes }) => sum + bytes, 0));
  return `${folder}: ${entries} entries, ${size}${allows(folder, "W_OK") ? "" : ", read-only"}`;
}

export function run(args: string[]): void {
  const action = parseArgs({ args, allowPositionals: true }).positionals.join(" ") || "show";
  if (action !== "show" && action !== "clear")
    throw new UsageError(`it takes "clear" or nothing, but got ${JSON.stringify(action)}`);
  if (action === "clear") pruneCache(openCache(), 0);
  console.log(describeCache());
}

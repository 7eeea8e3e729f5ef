import { parseArgs } from "node:util";
import { UsageError } from "../base/errors.js";
import { cachedFiles, cacheFolder, pruneCache } from "../host/disk-cache.js";
import { formatBytes } from "../inspect/units.js";

export function describeCache(): string {
  const files = cachedFiles(cacheFolder());
  const entries = files.filter(({ name }) => name.endsWith(".key")).length;
  return `${cacheFolder()}: ${entries} entries, ${formatBytes(files.reduce((sum, { bytes }) => sum + bytes, 0))}`;
}

export function run(args: string[]): void {
  const action = parseArgs({ args, allowPositionals: true }).positionals.join(" ") || "show";
  if (action !== "show" && action !== "clear")
    throw new UsageError(`it takes "clear" or nothing, but got ${JSON.stringify(action)}`);
  if (action === "clear") pruneCache(cacheFolder(), 0);
  console.log(describeCache());
}

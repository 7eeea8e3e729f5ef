import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

/** A new folder, which goes when the test `t` ends. */
export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "fulmen ü "));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A scratch folder with `files`, each text, bytes, or a value to be written as JSON. */
export function folderWith(t, files) {
  const folder = scratch(t);
  for (const [name, contents] of Object.entries(files)) {
    const isRaw = typeof contents === "string" || contents instanceof Uint8Array;
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isRaw ? contents : JSON.stringify(contents));
  }
  return folder;
}

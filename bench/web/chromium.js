// Times the workloads on WebAssembly, in Chromium, beside the peers in a folder:
//
//   chromium.js --peers FOLDER [--threads N] [--patience SECONDS] [--only LIBRARY] [ROW ...]
//
// That has @jax-js/jax, @tensorflow/tfjs-core, @tensorflow/tfjs-backend-wasm and onnxruntime-web installed.
// Each library runs each row in a browser of its own, on the main thread of an isolated page.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { ISOLATED, serveFolders } from "../../examples/web/files.js";
import { launchChromium } from "../../test/support/browser.js";
import { compare } from "./compare.js";

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    peers: { type: "string", default: "." },
    threads: { type: "string", default: `${availableParallelism()}` },
    patience: { type: "string", default: "90" },
    only: { type: "string", multiple: true, default: ["fulmen", "onnx", "tfjs", "jax"] },
  },
});

const outdir = mkdtempSync(join(tmpdir(), "fulmen-bench-"));
await build({ entryPoints: [fileURLToPath(new URL("page.js", import.meta.url))], outdir, bundle: true, format: "esm" });
writeFileSync(join(outdir, "index.html"), '<!doctype html><script type="module" src="page.js"></script>');
const server = await serveFolders({ "/peers/": join(options.peers, "node_modules"), "/": outdir }, ISOLATED);

async function measure(library, row) {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(server.url);
    const given = [library, row, Number(options.threads)];
    const { time, base64 } = await Promise.race([
      page.evaluate((args) => globalThis.measure(...args), given),
      sleep(1000 * options.patience, null, { ref: false }).then(() => {
        throw new Error(`it took over ${options.patience} s`);
      }),
    ]);
    return { time, result: new Float32Array(Uint8Array.from(Buffer.from(base64, "base64")).buffer) };
  } catch (error) {
    return { failure: error.message.split("\n")[0] };
  } finally {
    await browser.close();
  }
}

// Playwright would close the browser, and go on.
process.on("SIGTERM", () => process.exit(143));
await compare(options.only, positionals, measure);
server.close();
rmSync(outdir, { recursive: true });

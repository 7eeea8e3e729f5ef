import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const executablePath = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)))
  .find(existsSync);

/** The options of a test that needs a browser. */
export const IN_A_BROWSER = { skip: !executablePath && "there is no Chromium" };

export async function launchChromium() {
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath, args: ["--enable-unsafe-webgpu"] });
}

/** A page that closes when the test `t` ends, and the errors that it throws. */
export async function openPage(t) {
  const browser = await launchChromium();
  t.after(() => browser.close());
  const [page, errors] = [await browser.newPage(), []];
  // No test is timed, and the machine may be busy.
  page.setDefaultTimeout(240_000);
  page.on("pageerror", (error) => errors.push(error.message));
  return { page, errors };
}

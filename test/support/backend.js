// Importing this puts a test file on the backend that the environment names: FULMEN_CPU, which is `js` unless set, or
// TEST_DEVICE, which is `cuda` or `webgpu`.

import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";

process.env.FULMEN_CPU ??= "js";
process.env.FULMEN_CHECK_PASSES = "1";

export const device = process.env.TEST_DEVICE ?? "cpu";
torch.setDefaultDevice(device);
// With drafts, a test would end before it had reached the optimized kernels.
if (device !== "cpu") backendOf(device).warmed?.();

/** With TEST_SHARE=k/n, the k-th of every n items: compiling them all natively takes many minutes. */
export function backendShare(items) {
  const [part, parts] = (process.env.TEST_SHARE ?? "1/1").split("/").map(Number);
  return items.filter((_, i) => i % parts === part - 1);
}

import { UnavailableError, UsageError } from "../../base/errors.js";
import type { DeviceKind } from "../../device/registry.js";
import type { GPU } from "./driver/api.js";

function hostsGpu(): GPU {
  const gpu = (globalThis as { readonly navigator?: { readonly gpu?: GPU } }).navigator?.gpu;
  if (gpu) return gpu;
  throw new UnavailableError(
    "WebGPU is not available: there is no navigator.gpu. It needs a browser that has it, and a page from https or localhost",
  );
}

export const webgpu: DeviceKind = {
  isNumbered: false,

  open() {
    hostsGpu();
    throw new UsageError(
      'WebGPU has yet to be started: first `await webgpu.start()`, or `await setDefaultDevice("webgpu")`',
    );
  },

  async start() {
    const gpu = hostsGpu();
    return (await import("./open-portable.js")).startWebGpu(gpu);
  },
};

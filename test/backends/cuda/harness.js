import { devices } from "../../../dist/backends/devices.js";
import { assertAsJavaScript } from "../cases/compare.js";

export const needsGpu = { skip: devices.count("cuda") === 0 && "there is no GPU" };

/** With no drafts, or a test would end before it had reached the optimized kernels. */
export const gpu = () => devices.backendOf("cuda").warmed();

export const assertSameOnBoth = (...work) => assertAsJavaScript(gpu(), ...work);

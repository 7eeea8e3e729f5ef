import { devices } from "../../../dist/backends/devices.js";
import { assertAsJavaScript } from "../cases/compare.js";

export const needsGpu = { skip: devices.count("cuda") === 0 && "there is no GPU" };

export const gpu = () => devices.backendOf("cuda");

export const assertSameOnBoth = (...work) => assertAsJavaScript(gpu(), ...work);

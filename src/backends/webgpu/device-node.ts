import type { DeviceKind } from "../../device/registry.js";
import { openWebGpu } from "./open-node.js";

export const webgpu: DeviceKind = { isNumbered: false, open: openWebGpu };

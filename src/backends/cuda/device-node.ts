import type { DeviceKind } from "../../device/registry.js";
import { gpuCount } from "./api/driver.js";
import { CudaBackend } from "./backend.js";

export const cuda: DeviceKind = { isNumbered: true, count: gpuCount, open: (ordinal) => new CudaBackend(ordinal) };

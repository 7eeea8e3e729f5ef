import { UnavailableError } from "../../base/errors.js";
import type { DeviceKind } from "../../device/registry.js";

export const cuda: DeviceKind = {
  isNumbered: true,
  count: () => 0,
  open() {
    throw new UnavailableError("CUDA is not available: it needs Node.js");
  },
};

// The errors that the driver's faults become.

import { InternalError, OutOfMemoryError, UnavailableError } from "../../base/errors.js";
import type { Fault } from "./driver/protocol.js";

const GET_AN_ADAPTER =
  "It needs a GPU with a driver for Metal, Direct3D 12 or Vulkan. On Linux that takes the Vulkan loader too (apt install libvulkan1), " +
  "and a browser may have WebGPU turned off.";
const AFTERMATH = "Its tensors are gone, and it can't be used until the program or the page is started again";

const ERRORS: Readonly<Record<Fault["cause"], (message: string) => Error>> = {
  package: (message) => new UnavailableError(`WebGPU is not available: the package webgpu does not load: ${message}`),
  adapter: (message) => new UnavailableError(`WebGPU is not available: ${message}. ${GET_AN_ADAPTER}`),
  memory: (message) => new OutOfMemoryError(`webgpu ran out of memory in queued work. ${AFTERMATH}: ${message}`),
  lost: (message) => new UnavailableError(`the WebGPU device was lost. ${AFTERMATH}: ${message}`),
  shader: (message) => new InternalError(`a WebGPU shader did not compile: ${message}`),
  refused: (message) => new InternalError(`WebGPU refused queued work. ${AFTERMATH}: ${message}`),
};

export const errorOf = ({ cause, message }: Fault): Error => ERRORS[cause](message);

export function raise(fault: Fault | undefined): void {
  if (fault) throw errorOf(fault);
}

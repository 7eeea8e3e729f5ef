import { devices } from "../backends/devices.js";

/** Starts the device `"webgpu"`, which a browser must do before its first use. Rejects with the cause if there is none. */
export async function start(): Promise<void> {
  await devices.start("webgpu");
}

/** Tries to start the device, and resolves to whether it can be used. */
export const isAvailable = (): Promise<boolean> =>
  start().then(
    () => true,
    () => false,
  );

/** Where a tensor lives. */
export type Device = "cpu" | "cuda" | `cuda:${number}` | "webgpu";

/** Whether its kernels work out float64 in integers, which is as right and many times as slow. */
export const emulatesFloat64 = (device: Device): boolean => device === "webgpu";

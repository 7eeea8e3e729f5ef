/** Where a tensor lives. */
export type Device = "cpu" | "cuda" | `cuda:${number}` | "webgpu";

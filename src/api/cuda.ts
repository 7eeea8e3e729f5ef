import { devices } from "../backends/devices.js";

/** The number of GPUs that can be used. */
export const deviceCount = (): number => devices.count("cuda");

/** Whether there is a GPU that can be used. */
export const isAvailable = (): boolean => deviceCount() > 0;

// Every kind of device is registered here. The `#` imports resolve to what this kind of host can do: Node's, or any host's.

import { cpu } from "#cpu";
import { cuda } from "#cuda";
import { webgpu } from "#webgpu";
import { DeviceRegistry } from "../device/registry.js";

export const devices = new DeviceRegistry().register("cpu", cpu).register("cuda", cuda).register("webgpu", webgpu);

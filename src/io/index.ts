export { fromMessage, toMessage } from "./messages.js";
export { loadNpy, loadNpz, saveNpy } from "./npy.js";
export {
  type LoadSafetensorsOptions,
  loadSafetensors,
  loadSafetensorsMetadata,
  type SaveSafetensorsOptions,
  saveSafetensors,
} from "./safetensors.js";
export type { LoadProgress } from "./storages.js";
export type { LoadOptions } from "./tensor-files.js";
export { load, save } from "./trees.js";

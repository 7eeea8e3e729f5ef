// `torch.utils`.

export * as data from "../data/index.js";
export { checkpoint } from "./checkpoint.js";

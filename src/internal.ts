// What `fulmen/models` uses beyond the public API. It is no export of the package.

export { files } from "#files";
export { hub } from "#hub";
export { pure } from "./api/jit.js";
export { isFloat } from "./base/dtype.js";
export { FileError, UsageError, UsageRangeError, UsageTypeError } from "./base/errors.js";
export { snakeCase } from "./base/names.js";
export { checkOptions } from "./base/options.js";
export { isPlainObject } from "./base/tree.js";
export { describe } from "./frontend/tensor/describe.js";
export * as param from "./frontend/tensor/parameters.js";
export type { Progress, Repository } from "./hub/repository.js";
export { type Checkpoint, isInsideFolder, openCheckpointIn, WEIGHTS_FILE } from "./io/checkpoint.js";
export { byteLength, readParameter, readTensor } from "./io/elements.js";
export type { Path, Source } from "./io/file-system.js";
export { findFile, type JsonObject, pathOf, quote, readJson, readJsonValue, readText, refuse } from "./io/sources.js";
export { targetDevice } from "./io/tensor-files.js";
export { allocateParameter, initialize } from "./nn/layers/layer.js";
export type { Placement } from "./nn/module.js";
export { count, numberThat, positiveCount, probability, readSettings, type Settings } from "./nn/settings.js";
export { requireThat, S } from "./ops/toolkit/index.js";

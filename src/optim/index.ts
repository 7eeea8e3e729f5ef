export { Adam, type AdamOptions, AdamW } from "./adam.js";
export {
  Adadelta,
  type AdadeltaOptions,
  Adagrad,
  type AdagradOptions,
  type AdaptiveOptions,
  RMSprop,
  type RMSpropOptions,
} from "./adaptive.js";
export { ElementwiseOptimizer } from "./elementwise.js";
export { LBFGS, type LBFGSOptions, type LBFGSState } from "./lbfgs.js";
export { Optimizer, type OptimizerState, type ParameterStates, type ParamGroup, type Params } from "./optimizer.js";
export * as lrScheduler from "./schedulers.js";
export { SGD, type SGDOptions } from "./sgd.js";

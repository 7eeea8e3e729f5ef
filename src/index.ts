import "./api/methods.js";

export { type AutocastOptions, autocast, getAutocastDtype, isAutocastEnabled } from "./api/amp/autocast.js";
export * as amp from "./api/amp/index.js";
export * as autograd from "./api/autograd.js";
export { isGradEnabled, noGrad } from "./api/backward.js";
export { cond, scan, whileLoop } from "./api/control-flow.js";
export * as cuda from "./api/cuda.js";
export { customGrad } from "./api/custom-grad.js";
export { grad, gradAndValue, jvp, type TensorTree, vjp } from "./api/derivatives.js";
export * from "./api/dtypes.js";
export { hessian, type JacobianOptions, jacfwd, jacrev } from "./api/jacobians.js";
export { type JitOptions, type Jitted, jit, lastTraces } from "./api/jit.js";
export type { GradOptions } from "./api/linearize.js";
export {
  describeBackend,
  finishCompiling,
  getFloat32MatmulPrecision,
  getNumThreads,
  setFloat32MatmulPrecision,
  setNumThreads,
} from "./api/machine.js";
export { type PrintOptions, setPrintoptions } from "./api/printing.js";
export { symInt } from "./api/sym-int.js";
export * as testing from "./api/testing.js";
export * as utils from "./api/utils.js";
export { type VmapOptions, vmap } from "./api/vmap.js";
export * as webgpu from "./api/webgpu.js";
export type { Device } from "./base/device.js";
export type { DType } from "./base/dtype.js";
export type { ErrorCode } from "./base/errors.js";
export { type Metrics, metrics, resetMetrics } from "./base/metrics.js";
export * as distributions from "./distributions/index.js";
export type { Call, CallTrace, TensorInfo, TracedCall, Transform } from "./frontend/jit/call-trace.js";
export { lazy, markStep } from "./frontend/lazy/lazy.js";
export type { SymInt } from "./frontend/tensor/sym-int.js";
export { type BoolTensor, Tensor } from "./frontend/tensor/tensor.js";
export { explain } from "./inspect/explain.js";
export { metricsReport } from "./inspect/metrics-report.js";
export { saveReport } from "./inspect/save-report.js";
export * as export from "./interop/export/index.js";
export * from "./io/index.js";
export type { Trace } from "./ir/trace.js";
export * from "./nn/functional/recurrent.js";
export * from "./nn/functional/spectra.js";
export { functionalCall } from "./nn/functional-call.js";
export * as nn from "./nn/index.js";
export type { NestedData } from "./ops/creation/from-data.js";
export {
  defaultGenerator,
  Generator,
  getRngState,
  initialSeed,
  manualSeed,
  seed,
  setRngState,
} from "./ops/creation/generator.js";
export * as fft from "./ops/fft.js";
export * from "./ops/functions.js";
export * from "./ops/functions-and-methods.js";
export type { Slice } from "./ops/indexing/slice.js";
export type { Subscript } from "./ops/indexing/subscripts.js";
export * as jagged from "./ops/jagged.js";
export * as linalg from "./ops/linalg.js";
export * as special from "./ops/special.js";
export { getDefaultDevice, setDefaultDevice } from "./ops/toolkit/factory.js";
export * as optim from "./optim/index.js";
export { synchronize } from "./runtime/devices.js";

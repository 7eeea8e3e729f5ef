// The part of the CUDA driver API that is used. Handles and device addresses are declared as integers.

import { UnavailableError } from "../../../base/errors.js";
import { ffi } from "../../../host/ffi.js";
import { Binder, handleFrom, intFrom } from "./binding.js";
import { CUDA_MAJORS, type Library, loadLibrary, WINDOWS } from "./libraries.js";

export const OUT_OF_MEMORY = 2;
export const NOT_READY = 600;
const NO_DEVICE = 100;
/** The parameters that a tensor map starts with: itself, and its tensor. */
const MAPPED = "void *, int, uint, uint64, uint64 *, uint64 *";

/** There is no GPU to use, as opposed to one that is there and fails. */
export class NoGpuError extends UnavailableError {
  /** `isFault` if there is a driver, which does not work. */
  constructor(
    reason: string,
    readonly isFault: boolean,
    options?: ErrorOptions,
  ) {
    super(`CUDA is not available: ${reason}`, options);
  }
}

function loadDriverLibrary(): Library {
  if (process.platform === "darwin") throw new NoGpuError("there is none for macOS.", false);
  const file = WINDOWS ? "nvcuda.dll" : "libcuda.so.1";
  try {
    return loadLibrary(file);
  } catch (cause) {
    const cure = 'Install it, start a container with its GPUs passed through, or use the device "cpu".';
    throw new NoGpuError(`the NVIDIA driver (${file}) was not found. ${cure}`, false, { cause });
  }
}

function bindDriver() {
  const library = loadDriverLibrary();
  const statusText = (name: string, status: number): string => {
    const text = handleFrom((result) => library.func(`int ${name}(int, void *)`)(status, result));
    return text === 0n ? `status ${status}` : ffi().decode.string(text);
  };
  const binder = new Binder(
    library,
    (status) => `${statusText("cuGetErrorString", status)} (${statusText("cuGetErrorName", status)})`,
  );

  const status = binder.unchecked("cuInit", "uint")(0);
  if (status !== 0) {
    const cure = status === NO_DEVICE ? "CUDA_VISIBLE_DEVICES" : "the driver's installation";
    throw new NoGpuError(`${binder.explain(status)}. Check nvidia-smi and ${cure}.`, status !== NO_DEVICE);
  }
  const version = intFrom((result) => binder.checked("cuDriverGetVersion", "void *")(result));
  const major = Math.floor(version / 1000);
  const oldest = Math.min(...CUDA_MAJORS);
  if (major < oldest) {
    throw new NoGpuError(`the NVIDIA driver supports CUDA ${major}, but ${oldest} is needed. Update the driver.`, true);
  }

  return {
    version,
    major,
    check: (name: string, status: number): void => binder.check(name, status),
    deviceCount: intFrom((result) => binder.checked("cuDeviceGetCount", "void *")(result)),
    getDevice: binder.checked("cuDeviceGet", "void *, int"),
    getDeviceName: binder.checked("cuDeviceGetName", "void *, int, int"),
    getDeviceAttribute: binder.checked("cuDeviceGetAttribute", "void *, int, int"),
    getTotalMemory: binder.checked("cuDeviceTotalMem_v2", "void *, int"),
    retainPrimaryContext: binder.checked("cuDevicePrimaryCtxRetain", "void *, int"),
    setCurrentContext: binder.checked("cuCtxSetCurrent", "uint64"),
    createStream: binder.checked("cuStreamCreate", "void *, uint"),
    synchronizeStream: binder.checked("cuStreamSynchronize", "uint64"),
    tryAllocate: binder.unchecked("cuMemAlloc_v2", "void *, size_t"),
    free: binder.checked("cuMemFree_v2", "uint64"),
    addressOfFree: library.symbol("cuMemFree_v2") as bigint,
    fill: binder.checked("cuMemsetD8Async", "uint64, uint8, size_t, uint64"),
    copyToDevice: binder.checked("cuMemcpyHtoDAsync_v2", "uint64, void *, size_t, uint64"),
    copyToHost: binder.checked("cuMemcpyDtoHAsync_v2", "void *, uint64, size_t, uint64"),
    copyOnDevice: binder.checked("cuMemcpyDtoDAsync_v2", "uint64, uint64, size_t, uint64"),
    loadModule: binder.checked("cuModuleLoadData", "void *, void *"),
    unloadModule: binder.checked("cuModuleUnload", "uint64"),
    getFunction: binder.checked("cuModuleGetFunction", "void *, uint64, str"),
    setFunctionAttribute: binder.checked("cuFuncSetAttribute", "uint64, int, int"),
    getOccupancy: binder.checked("cuOccupancyMaxActiveBlocksPerMultiprocessor", "void *, uint64, int, size_t"),
    encodeBoxes: binder.checked("cuTensorMapEncodeTiled", `${MAPPED}, uint *, uint *, int, int, int, int`),
    encodeWindows: binder.checked(
      "cuTensorMapEncodeIm2col",
      `${MAPPED}, int *, int *, uint, uint, uint *, int, int, int, int`,
    ),
    createEvent: binder.checked("cuEventCreate", "void *, uint"),
    recordEvent: binder.checked("cuEventRecord", "uint64, uint64"),
    awaitEvent: binder.checked("cuStreamWaitEvent", "uint64, uint64, uint"),
    queryEvent: binder.unchecked("cuEventQuery", "uint64"),
    destroyEvent: binder.checked("cuEventDestroy_v2", "uint64"),
    createGraph: binder.checked("cuGraphCreate", "void *, uint"),
    addKernelNode: binder.checked("cuGraphAddKernelNode_v2", "void *, uint64, void *, size_t, void *"),
    tryAddChildNode: binder.unchecked("cuGraphAddChildGraphNode", "void *, uint64, void *, size_t, uint64"),
    tryUpdateChildNode: binder.unchecked("cuGraphExecChildGraphNodeSetParams", "uint64, uint64, uint64"),
    beginCapture: binder.checked("cuStreamBeginCapture_v2", "uint64, int"),
    tryEndCapture: binder.unchecked("cuStreamEndCapture", "uint64, void *"),
    instantiateGraph: binder.checked("cuGraphInstantiateWithFlags", "void *, uint64, uint64"),
    updateKernelNode: binder.checked("cuGraphExecKernelNodeSetParams_v2", "uint64, uint64, void *"),
    launchGraph: binder.checked("cuGraphLaunch", "uint64, uint64"),
    destroyGraphExecutable: binder.checked("cuGraphExecDestroy", "uint64"),
    destroyGraph: binder.checked("cuGraphDestroy", "uint64"),
    tryLaunch: binder.unchecked(
      "cuLaunchKernel",
      "uint64, uint, uint, uint, uint, uint, uint, uint, uint64, uint64, uint64",
    ),
  };
}

export type Driver = ReturnType<typeof bindDriver>;

let bound: Driver | undefined;

/** Throws an error that says what is missing if CUDA can't be used. */
export function driver(): Driver {
  bound ??= bindDriver();
  return bound;
}

export function gpuCount(): number {
  try {
    return driver().deviceCount;
  } catch (error) {
    if (error instanceof NoGpuError) return 0;
    throw error;
  }
}

// The part of WebGPU that the driver uses. The standard typings would bring the DOM's globals into every file.

export type BindingType = "storage" | "read-only-storage" | "uniform";
export type ErrorFilter = "out-of-memory" | "internal" | "validation";

/** What `navigator.gpu` is. */
export interface GPU {
  requestAdapter(options: { powerPreference: "high-performance" }): Promise<GPUAdapter | null>;
}

export interface GPUAdapter {
  readonly info: {
    readonly vendor: string;
    readonly architecture: string;
    readonly device: string;
    readonly isFallbackAdapter?: boolean;
    readonly subgroupMinSize?: number;
    readonly subgroupMaxSize?: number;
  };
  readonly features: ReadonlySet<string>;
  readonly limits: Readonly<Record<string, number>>;
  requestDevice(options: { requiredFeatures: string[]; requiredLimits: object }): Promise<GPUDevice>;
}

export interface GPUDevice {
  readonly lost: Promise<{ readonly reason?: string; readonly message: string }>;
  readonly queue: {
    submit(commands: object[]): void;
    writeBuffer(buffer: GPUBuffer, offset: number, data: Uint8Array): void;
  };
  createBuffer(options: { size: number; usage: number }): GPUBuffer;
  createShaderModule(options: { label: string; code: string }): object;
  createBindGroupLayout(options: { entries: object[] }): object;
  createPipelineLayout(options: { bindGroupLayouts: object[] }): object;
  createComputePipelineAsync(options: { label: string; layout: object; compute: object }): Promise<object>;
  createBindGroup(options: { layout: object; entries: object[] }): object;
  createCommandEncoder(): GPUCommandEncoder;
  pushErrorScope(filter: ErrorFilter): void;
  popErrorScope(): Promise<{ readonly message: string } | null>;
}

export interface GPUBuffer {
  mapAsync(mode: number, offset: number, bytes: number): Promise<void>;
  getMappedRange(offset: number, bytes: number): ArrayBuffer;
  unmap(): void;
  destroy(): void;
}

export interface GPUCommandEncoder {
  beginComputePass(): GPUComputePassEncoder;
  copyBufferToBuffer(source: GPUBuffer, from: number, target: GPUBuffer, to: number, bytes: number): void;
  clearBuffer(buffer: GPUBuffer): void;
  finish(): object;
}

export interface GPUComputePassEncoder {
  setPipeline(pipeline: object): void;
  setBindGroup(index: number, group: object, offsets: Uint32Array, start: number, length: number): void;
  dispatchWorkgroups(x: number, y: number, z: number): void;
  end(): void;
}

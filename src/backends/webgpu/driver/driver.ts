// The owner of a GPUDevice, and the only code that calls WebGPU.
//
// WebGPU reports errors late, and drops the whole of a submit that has one. So after a fault in queued work no buffer
// can be trusted, and every later read gives that fault.

import type { ErrorFilter, GPU, GPUBuffer, GPUCommandEncoder, GPUComputePassEncoder, GPUDevice } from "./api.js";
import {
  type Adapter,
  bytesIn,
  type Commands,
  DATA_BUFFER,
  DATA_BYTES,
  type Fault,
  LIMITS,
  OPCODES,
  type Order,
  type Question,
  type Range,
  type Receive,
  type Shader,
} from "./protocol.js";

const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [0x1, 0x4, 0x8, 0x40, 0x80];
const COMPUTE_STAGE = 0x4;
const FEATURES = ["subgroups", "shader-f16"];
/** A lack of memory comes first, since it makes the commands that follow invalid. */
const SCOPES: readonly ErrorFilter[] = ["out-of-memory", "internal", "validation"];
const MOST_BIND_GROUPS = 2 ** 14;
const LONGEST_MESSAGE = 2000;
const NO_COMMANDS: Commands = { words: new Uint32Array(), data: new Uint8Array(), awaited: [] };

interface Compiled {
  readonly argumentBytes: number;
  readonly bindings: number;
  readonly layout: object;
  readonly outcome: Promise<Fault | undefined>;
  /** By the numbers of their buffers. */
  readonly bindGroups: Map<string, object>;
  pipeline?: object;
}

export const faultOf = (cause: Fault["cause"], error: unknown): Fault => ({
  cause,
  message: ((error as Partial<Error> | undefined)?.message ?? String(error)).trim().slice(0, LONGEST_MESSAGE),
});

/** Asks for the best adapter, and for all that it allows. */
export async function openDriver(gpu: GPU): Promise<Driver | Fault> {
  try {
    const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) return faultOf("adapter", "no adapter was found");
    const { vendor, architecture, device, isFallbackAdapter, subgroupMinSize, subgroupMaxSize } = adapter.info;
    const limits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]])) as Adapter["limits"];
    const features = FEATURES.filter((name) => adapter.features.has(name));
    return new Driver(gpu, await adapter.requestDevice({ requiredFeatures: features, requiredLimits: limits }), {
      name: device.replace(/-$/, "") || `${vendor} ${architecture}`.trim() || "unnamed adapter",
      isSoftware: isFallbackAdapter === true,
      limits,
      features,
      subgroupSizes: [subgroupMinSize ?? 4, subgroupMaxSize ?? 128],
    });
  } catch (error) {
    return faultOf("adapter", error);
  }
}

export class Driver {
  readonly #device: GPUDevice;
  readonly #buffers = new Map<number, GPUBuffer>();
  readonly #pipelines = new Map<number, Compiled>();
  /** Idle buffers for reads, by their sizes. */
  readonly #staging = new Map<number, GPUBuffer[]>();
  #bindGroups = 0;
  #fault: Fault | undefined;
  /** The end of the work that waits, behind a compiler, to be queued. */
  #backlog: Promise<void> | undefined;
  /** Resolves when the errors of all work up to the last read are known. */
  #checked: Promise<unknown> = Promise.resolve();

  /** Node's WebGPU shuts down when `gpu` is collected. */
  constructor(
    readonly gpu: GPU,
    device: GPUDevice,
    readonly adapter: Adapter,
  ) {
    this.#device = device;
    device.lost.then(({ reason, message }) => this.#fail(faultOf("lost", message || reason)));
    this.#openScopes();
    this.#create(DATA_BUFFER, DATA_BYTES);
  }

  obey(order: Order): void {
    try {
      if (order.kind === "create") this.#create(order.buffer, order.bytes);
      else if (order.kind === "compile") this.#compile(order.pipeline, order.shader);
      else this.#inOrder(order.kind === "submit" ? order.commands.awaited : [], () => this.#enqueue(order));
    } catch (error) {
      this.#fail(faultOf("refused", error));
    }
  }

  async answer(question: Question, receive?: Receive): Promise<Fault | undefined> {
    try {
      switch (question.kind) {
        case "open":
          return void receive?.(new TextEncoder().encode(JSON.stringify(this.adapter)));
        case "tryCreate":
          return await this.#createOrReclaim(question.buffer, question.bytes);
        case "compiled":
          return await this.#pipelines.get(question.pipeline)?.outcome;
        case "read":
          return await this.#readInOrder(question.commands, question.ranges, receive);
        case "pause":
          await Promise.all([...this.#pipelines.values()].map(({ outcome }) => outcome));
          return await this.#readInOrder(NO_COMMANDS, []);
      }
    } catch (error) {
      return this.#fail(faultOf("refused", error));
    }
  }

  /** Keeps the first fault, since the others follow from it. */
  #fail(fault: Fault): Fault {
    this.#fault ??= fault;
    return this.#fault;
  }

  /** Does `work` after all earlier work, and once `pipelines` have been compiled. */
  #inOrder(pipelines: readonly number[], work: () => void): void {
    const compiling = pipelines.map((id) => this.#pipelines.get(id) as Compiled).filter(({ pipeline }) => !pipeline);
    if (!this.#backlog && compiling.length === 0) {
      work();
      return;
    }
    const end = Promise.all([this.#backlog, ...compiling.map(({ outcome }) => outcome)])
      .then((faults) => {
        for (const fault of faults) if (fault) this.#fail(fault);
        work();
      })
      .catch((error) => void this.#fail(faultOf("refused", error)))
      .finally(() => {
        if (this.#backlog === end) this.#backlog = undefined;
      });
    this.#backlog = end;
  }

  #enqueue(order: Order): void {
    if (order.kind === "destroy") {
      this.#buffer(order.buffer).destroy();
      this.#buffers.delete(order.buffer);
    } else if (order.kind === "forget")
      this.#pipelines.get(order.pipeline)?.outcome.then(() => this.#pipelines.delete(order.pipeline));
    else if (this.#fault) return;
    else if (order.kind === "write")
      this.#device.queue.writeBuffer(this.#buffer(order.buffer), order.offset, order.bytes);
    else if (order.kind === "submit") this.#device.queue.submit([this.#encode(order.commands).finish()]);
  }

  #buffer(id: number): GPUBuffer {
    return this.#buffers.get(id) as GPUBuffer;
  }

  #create(id: number, size: number): void {
    this.#buffers.set(id, this.#device.createBuffer({ size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST }));
  }

  async #tryCreate(id: number, size: number): Promise<Fault | undefined> {
    this.#device.pushErrorScope("out-of-memory");
    this.#create(id, size);
    const error = await this.#device.popErrorScope();
    if (!error) return undefined;
    this.#buffers.delete(id);
    return faultOf("memory", error);
  }

  /** A destroyed buffer's memory comes back once a later submit has run, and its heap after one more. */
  async #createOrReclaim(id: number, size: number): Promise<Fault | undefined> {
    if (!(await this.#tryCreate(id, size))) return undefined;
    const drain = () => this.#readInOrder(NO_COMMANDS, []);
    return (await drain()) ?? (await drain()) ?? this.#tryCreate(id, size);
  }

  #compile(id: number, { name: label, source: code, argumentBytes, bindings }: Shader): void {
    const device = this.#device;
    const buffers = [{ type: "uniform", hasDynamicOffset: true }, ...bindings.map((type) => ({ type }))];
    device.pushErrorScope("validation");
    const layout = device.createBindGroupLayout({
      entries: buffers.map((buffer, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer })),
    });
    const made = device.createComputePipelineAsync({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ label, code }), entryPoint: "main" },
    });
    const outcome = Promise.allSettled([made, device.popErrorScope()]).then(([result, scope]) => {
      if (result.status === "fulfilled") compiled.pipeline = result.value;
      // The scope has the compiler's own words.
      else return faultOf("shader", (scope.status === "fulfilled" && scope.value) || result.reason);
    });
    const compiled: Compiled = { argumentBytes, bindings: bindings.length, layout, outcome, bindGroups: new Map() };
    this.#pipelines.set(id, compiled);
  }

  #bindGroup({ argumentBytes, layout, bindGroups }: Compiled, buffers: Uint32Array): object {
    const key = buffers.join();
    const known = bindGroups.get(key);
    if (known) return known;
    if (++this.#bindGroups % MOST_BIND_GROUPS === 0)
      for (const each of this.#pipelines.values()) each.bindGroups.clear();
    const resources = [
      { buffer: this.#buffer(DATA_BUFFER), size: argumentBytes },
      ...Array.from(buffers, (id) => ({ buffer: this.#buffer(id) })),
    ];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const group = this.#device.createBindGroup({ layout, entries });
    bindGroups.set(key, group);
    return group;
  }

  #encode({ words, data }: Commands): GPUCommandEncoder {
    // The queue has this follow the earlier submits, which used the same buffer.
    if (data.length > 0) this.#device.queue.writeBuffer(this.#buffer(DATA_BUFFER), 0, data);
    const encoder = this.#device.createCommandEncoder();
    let pass: GPUComputePassEncoder | undefined;
    for (let at = 0; at < words.length; ) {
      const opcode = words[at++];
      if (opcode === OPCODES.dispatch) {
        const compiled = this.#pipelines.get(words[at]) as Compiled;
        const end = at + 5 + compiled.bindings;
        pass ??= encoder.beginComputePass();
        pass.setPipeline(compiled.pipeline as object);
        pass.setBindGroup(0, this.#bindGroup(compiled, words.subarray(at + 5, end)), words, at + 1, 1);
        pass.dispatchWorkgroups(words[at + 2], words[at + 3], words[at + 4]);
        at = end;
        continue;
      }
      pass?.end();
      pass = undefined;
      const buffer = this.#buffer(words[at++]);
      if (opcode === OPCODES.clear) encoder.clearBuffer(buffer);
      else encoder.copyBufferToBuffer(buffer, words[at++], this.#buffer(words[at++]), words[at++], words[at++]);
    }
    pass?.end();
    return encoder;
  }

  #readInOrder(commands: Commands, ranges: readonly Range[], receive?: Receive): Promise<Fault | undefined> {
    // Only a read tells that the queue is done, and that the device has not been lost.
    const wanted: readonly Range[] = ranges.length > 0 ? ranges : [[DATA_BUFFER, 0, 4]];
    return new Promise((resolve) =>
      this.#inOrder(commands.awaited, () => resolve(this.#read(commands, wanted, receive))),
    );
  }

  async #read(commands: Commands, ranges: readonly Range[], receive?: Receive): Promise<Fault | undefined> {
    if (this.#fault) return this.#fault;
    const total = bytesIn(ranges);
    const size = Math.max(2 ** 12, 2 ** Math.ceil(Math.log2(total)));
    const idle = this.#staging.get(size) ?? [];
    const staging = idle.pop() ?? this.#device.createBuffer({ size, usage: MAP_READ | COPY_DST });
    this.#staging.set(size, idle);
    const encoder = this.#encode(commands);
    let to = 0;
    for (const [buffer, offset, bytes] of ranges) {
      encoder.copyBufferToBuffer(this.#buffer(buffer), offset, staging, to, bytes);
      to += bytes;
    }
    this.#device.queue.submit([encoder.finish()]);
    const [mapping] = await Promise.allSettled([staging.mapAsync(MAP_READ, 0, total), this.#check()]);
    // Of valid buffers, only those of a lost device can't be mapped.
    if (mapping.status === "rejected") this.#fail(faultOf("lost", mapping.reason));
    if (this.#fault) return this.#fault;
    receive?.(new Uint8Array(staging.getMappedRange(0, total)));
    staging.unmap();
    idle.push(staging);
    return undefined;
  }

  #openScopes(): void {
    for (const filter of SCOPES.toReversed()) this.#device.pushErrorScope(filter);
  }

  /** Learns of the errors in the work so far. */
  #check(): Promise<unknown> {
    const scopes = SCOPES.map(() => this.#device.popErrorScope());
    this.#openScopes();
    this.#checked = Promise.all([...scopes, this.#checked]).then(
      (errors) => {
        for (const [i, filter] of SCOPES.entries())
          if (errors[i]) this.#fail(faultOf(filter === "out-of-memory" ? "memory" : "refused", errors[i]));
      },
      (error) => this.#fail(faultOf("lost", error)),
    );
    return this.#checked;
  }
}

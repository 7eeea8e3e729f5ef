// The kinds of device that there are, by name. A device's backend is opened when it is first used.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import type { Backend } from "./backend.js";

export interface DeviceKind {
  /** Whether a host can have several, which are then named `kind:N`. */
  readonly isNumbered: boolean;
  /** How many can be used here, if they are numbered. */
  count?(): number;
  /** Throws an error that names what is missing if there is no such device. */
  open(ordinal: number): Backend;
  /** Opens the one device of a kind that this host can't open without awaiting. `open` then says so. */
  start?(): Promise<Backend>;
}

const NAME = /^([a-z]+)(?::(\d+))?$/;

export class DeviceRegistry {
  readonly #kinds = new Map<string, DeviceKind>();
  readonly #backends = new Map<Device, Backend>();
  readonly #starts = new Map<Device, Promise<void>>();

  register(name: string, kind: DeviceKind): this {
    this.#kinds.set(name, kind);
    return this;
  }

  /** The forms that a name can take, for error messages: `"cpu", "cuda" or "cuda:N"`. */
  get spellings(): string {
    const names = [...this.#kinds].flatMap(([name, { isNumbered }]) => (isNumbered ? [name, `${name}:N`] : name));
    return `"${names.slice(0, -1).join('", "')}" or "${names.at(-1)}"`;
  }

  /** The one spelling of a device's name, in which the first of a kind has no number. Nothing if it names no device. */
  canonical(name: unknown): Device | undefined {
    if (typeof name !== "string") return undefined;
    if (this.#kinds.has(name)) return name as Device;
    const [, kind, ordinal] = NAME.exec(name) ?? [];
    if (!this.#kinds.get(kind)?.isNumbered) return undefined;
    return (Number(ordinal) === 0 ? kind : `${kind}:${Number(ordinal)}`) as Device;
  }

  count(kind: string): number {
    return this.#kinds.get(kind)?.count?.() ?? 0;
  }

  /** `device` is in its one spelling. Throws, with the cause, if this host does not have it. */
  backendOf(device: Device): Backend {
    return memoized(this.#backends, device, this.#open);
  }

  /** Has `backendOf` succeed from now on, or else once the promise that this gives has resolved. */
  start(device: Device): Promise<void> | undefined {
    const start = this.#backends.has(device) ? undefined : this.#kinds.get(device)?.start;
    if (!start) return void this.backendOf(device);
    return memoized(this.#starts, device, () =>
      start()
        .then((backend) => void this.#backends.set(device, backend))
        .finally(() => this.#starts.delete(device)),
    );
  }

  /** The backends of the devices that have been used. */
  get opened(): Iterable<Backend> {
    return this.#backends.values();
  }

  readonly #open = (device: Device): Backend => {
    const [kind, ordinal = 0] = device.split(":");
    return (this.#kinds.get(kind) as DeviceKind).open(Number(ordinal));
  };
}

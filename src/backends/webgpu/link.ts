// The way to the driver. WebGPU gives values only to a thread that is running its event loop. So where the library's
// thread may block, the driver is in a worker, and elsewhere it is on that same thread.

import type { Driver } from "./driver/driver.js";
import {
  type Adapter,
  bytesIn,
  type Fault,
  type Letter,
  MAILBOX,
  type Order,
  type Question,
  type Receive,
} from "./driver/protocol.js";
import WORKER from "./driver/worker.text.js";
import { raise } from "./faults.js";

export interface Link {
  /** The driver may take over the bytes of a `write`. */
  send(order: Order): void;
  ask(question: Question, receive?: Receive): Promise<Fault | undefined>;
  /** The same by blocking, if this thread may. */
  readonly wait?: (question: Question, receive?: Receive) => Fault | undefined;
}

export const linkOnThisThread = (driver: Driver): Link => ({
  send: (order) => driver.obey(order),
  ask: (question, receive) => driver.answer(question, receive),
});

/** The text of a worker's script, from expressions for its port and for a function that resolves to its `navigator.gpu`. */
export const workerScript = (port: string, load: string): string => `${WORKER}\ndriver.serve(${port}, ${load});`;

/** A worker that runs `workerScript`. */
export interface Thread {
  post(message: Order | Letter, transfer: ArrayBuffer[]): void;
  /** Says whether answers are due, for which the host must stay alive. */
  keepAlive?(isNeeded: boolean): void;
}

/** Any fault fits. */
const LEAST_MAILBOX_BYTES = 2 ** 16;
/** A blocked thread does not hear of a worker that fails to start. */
const START_MILLISECONDS = 60_000;

const MOST_IDLE_MAILBOXES = 4;

const headerOf = (mailbox: SharedArrayBuffer) => new Int32Array(mailbox, 0, MAILBOX.start / 4);

export class WorkerLink implements Link {
  readonly #thread: Thread;
  readonly #waiting = new Map<number, () => void>();
  /** Idle ones. Filling memory that is new takes several times as long. */
  readonly #mailboxes: SharedArrayBuffer[] = [];
  #tickets = 0;
  #end: Fault | undefined;

  constructor(thread: Thread) {
    this.#thread = thread;
  }

  send(order: Order): void {
    this.#thread.post(order, order.kind === "write" ? [order.bytes.buffer as ArrayBuffer] : []);
  }

  async ask(question: Question, receive?: Receive): Promise<Fault | undefined> {
    if (this.#end) return this.#end;
    const ticket = this.#tickets++;
    const mailbox = this.#post(question, ticket);
    this.#thread.keepAlive?.(true);
    await new Promise<void>((resolve) => this.#waiting.set(ticket, resolve));
    return this.#collect(mailbox, receive);
  }

  readonly wait = (question: Question, receive?: Receive): Fault | undefined => {
    const mailbox = this.#post(question);
    const [header, patience] = [headerOf(mailbox), question.kind === "open" ? START_MILLISECONDS : Infinity];
    // The notice of the mailbox's last answer may come late.
    while (!this.#end && Atomics.load(header, MAILBOX.state) === MAILBOX.empty)
      if (Atomics.wait(header, MAILBOX.state, MAILBOX.empty, patience) === "timed-out") this.ended("it did not start");
    return this.#collect(mailbox, receive);
  };

  #post(question: Question, ticket?: number): SharedArrayBuffer {
    const bytes =
      MAILBOX.start + Math.max(LEAST_MAILBOX_BYTES, question.kind === "read" ? bytesIn(question.ranges) : 0);
    const idle = this.#mailboxes.pop();
    const mailbox = idle && idle.byteLength >= bytes ? idle : new SharedArrayBuffer(2 * bytes);
    headerOf(mailbox).fill(MAILBOX.empty);
    this.#thread.post({ question, mailbox, ticket }, []);
    return mailbox;
  }

  #collect(mailbox: SharedArrayBuffer, receive: Receive | undefined): Fault | undefined {
    if (this.#end) return this.#end;
    const header = headerOf(mailbox);
    const bytes = new Uint8Array(mailbox, MAILBOX.start, header[MAILBOX.length]);
    if (header[MAILBOX.state] === MAILBOX.hasFault) return parseJson(bytes);
    receive?.(bytes);
    if (this.#mailboxes.length < MOST_IDLE_MAILBOXES) this.#mailboxes.push(mailbox);
    return undefined;
  }

  /** Takes a message from the worker. */
  answered(ticket: number): void {
    this.#waiting.get(ticket)?.();
    this.#waiting.delete(ticket);
    this.#thread.keepAlive?.(this.#waiting.size > 0);
  }

  /** Answers all questions, now and later, with the news that the worker is gone. */
  ended(reason: string): void {
    this.#end ??= { cause: "lost", message: `its thread has ended: ${reason}` };
    for (const ticket of this.#waiting.keys()) this.answered(ticket);
  }
}

/** A page decodes no text in shared memory. */
const parseJson = <T>(bytes: Uint8Array): T => JSON.parse(new TextDecoder().decode(bytes.slice()));

/** Throws if there is no adapter. */
export function adapterOf(link: WorkerLink): Adapter {
  let adapter!: Adapter;
  raise(
    link.wait({ kind: "open" }, (bytes) => {
      adapter = parseJson(bytes);
    }),
  );
  return adapter;
}

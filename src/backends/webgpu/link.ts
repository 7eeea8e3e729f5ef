// The way to the driver. WebGPU gives values only to a thread that is running its event loop. So where the library's
// thread may block, the driver is in a worker, and elsewhere it is on that same thread.

import type { Driver } from "./driver/driver.js";
import { type Answer, type Fault, type Letter, MAILBOX, type Order, type Question } from "./driver/protocol.js";
import WORKER from "./driver/worker.text.js";

export interface Link {
  /** The driver may take over the bytes of a `write`. */
  send(order: Order): void;
  ask(question: Question): Promise<Answer>;
  /** The same by blocking, if this thread may. The answer has `bytes` at most, and lasts until the next. */
  readonly wait?: (question: Question, bytes: number) => Answer;
}

export const linkOnThisThread = (driver: Driver): Link => ({
  send: (order) => driver.obey(order),
  ask: (question) => driver.answer(question),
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

export class WorkerLink implements Link {
  readonly #thread: Thread;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #tickets = 0;
  #mailbox = new SharedArrayBuffer(MAILBOX.start + LEAST_MAILBOX_BYTES);
  #end: Fault | undefined;

  constructor(thread: Thread) {
    this.#thread = thread;
  }

  send(order: Order): void {
    this.#thread.post(order, order.kind === "write" ? [order.bytes.buffer as ArrayBuffer] : []);
  }

  async ask(question: Question): Promise<Answer> {
    if (this.#end) return this.#end;
    const ticket = this.#tickets++;
    this.#thread.post({ question, ticket }, []);
    this.#thread.keepAlive?.(true);
    return new Promise((resolve) => this.#waiting.set(ticket, resolve));
  }

  readonly wait = (question: Question, bytes: number): Answer => {
    if (this.#end) return this.#end;
    if (MAILBOX.start + bytes > this.#mailbox.byteLength)
      this.#mailbox = new SharedArrayBuffer(MAILBOX.start + 2 * bytes);
    const mailbox = this.#mailbox;
    const header = new Int32Array(mailbox, 0, MAILBOX.start / 4);
    header[MAILBOX.state] = MAILBOX.empty;
    this.#thread.post({ question, mailbox }, []);
    const deadline = question.kind === "open" ? START_MILLISECONDS : Infinity;
    // The notice of the last answer may come late.
    while (Atomics.load(header, MAILBOX.state) === MAILBOX.empty)
      if (Atomics.wait(header, MAILBOX.state, MAILBOX.empty, deadline) === "timed-out")
        return this.ended("it did not start");
    const answer = new Uint8Array(mailbox, MAILBOX.start, header[MAILBOX.length]);
    return header[MAILBOX.state] === MAILBOX.hasBytes ? answer : JSON.parse(new TextDecoder().decode(answer.slice()));
  };

  /** Takes a message from the worker. */
  receive({ ticket, answer }: { readonly ticket: number; readonly answer: Answer }): void {
    this.#waiting.get(ticket)?.(answer);
    this.#waiting.delete(ticket);
    this.#thread.keepAlive?.(this.#waiting.size > 0);
  }

  /** Answers all questions, now and later, with the news that the worker is gone. */
  ended(reason: string): Fault {
    this.#end ??= { cause: "lost", message: `its thread has ended: ${reason}` };
    for (const ticket of this.#waiting.keys()) this.receive({ ticket, answer: this.#end });
    return this.#end;
  }
}

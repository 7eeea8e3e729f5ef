// The driver on a thread of its own, which answers while the library's thread is blocked. The build joins this file
// and its imports into a text, so that a worker needs no file.

import type { GPU } from "./api.js";
import { Driver, faultOf, openDriver } from "./driver.js";
import { type Answer, type Fault, type Letter, MAILBOX, type Order } from "./protocol.js";

interface Port {
  onmessage: ((event: { readonly data: Order | Letter }) => void) | null;
  postMessage(message: object, transfer: ArrayBufferLike[]): void;
}

function deliver(answer: Answer, mailbox: SharedArrayBuffer): void {
  const header = new Int32Array(mailbox, 0, MAILBOX.start / 4);
  const bytes = answer instanceof Uint8Array ? answer : new TextEncoder().encode(JSON.stringify(answer));
  new Uint8Array(mailbox, MAILBOX.start).set(bytes);
  header[MAILBOX.length] = bytes.length;
  Atomics.store(header, MAILBOX.state, bytes === answer ? MAILBOX.hasBytes : MAILBOX.hasFault);
  Atomics.notify(header, MAILBOX.state);
}

/** The library sends no order before its first question has been answered. */
export function serve(port: Port, load: () => Promise<GPU>): void {
  let driver: Driver | undefined;
  const opened: Promise<Driver | Fault> = load().then(openDriver, (error) => faultOf("package", error));
  port.onmessage = async ({ data }) => {
    if ("kind" in data) return driver?.obey(data);
    const found = driver ?? (await opened);
    if (found instanceof Driver) driver = found;
    const answer = found instanceof Driver ? await found.answer(data.question) : found;
    if ("mailbox" in data) return deliver(answer, data.mailbox);
    const transfer = answer instanceof Uint8Array && answer.length > 0 ? [answer.buffer] : [];
    port.postMessage({ ticket: data.ticket, answer }, transfer);
  };
}

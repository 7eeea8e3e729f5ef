// The driver on a thread of its own, which answers while the library's thread is blocked. The build joins this file
// and its imports into a text, so that a worker needs no file.

import type { GPU } from "./api.js";
import { Driver, faultOf, openDriver } from "./driver.js";
import { type Fault, type Letter, MAILBOX, type Order } from "./protocol.js";

interface Port {
  onmessage: ((event: { readonly data: Order | Letter }) => void) | null;
  postMessage(ticket: number): void;
}

/** Long enough for a process to exit. A read by one of its last handlers is answered afterwards. */
const PAUSE_MILLISECONDS = 2000;

async function reply(driver: Driver | Fault, { question, mailbox }: Letter): Promise<void> {
  const header = new Int32Array(mailbox, 0, MAILBOX.start / 4);
  const put = (bytes: Uint8Array): void => {
    new Uint8Array(mailbox, MAILBOX.start).set(bytes);
    header[MAILBOX.length] = bytes.length;
  };
  const fault = driver instanceof Driver ? await driver.answer(question, put) : driver;
  if (fault) put(new TextEncoder().encode(JSON.stringify(fault)));
  Atomics.store(header, MAILBOX.state, fault ? MAILBOX.hasFault : MAILBOX.hasBytes);
  Atomics.notify(header, MAILBOX.state);
  if (question.kind === "pause") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PAUSE_MILLISECONDS);
}

/** The library sends no order before its first question has been answered. */
export function serve(port: Port, load: () => Promise<GPU>): void {
  const opening = load().then(openDriver, (error) => faultOf("package", error));
  let driver: Driver | Fault | undefined;
  port.onmessage = async ({ data }) => {
    if ("kind" in data) return (driver as Driver).obey(data);
    driver ??= await opening;
    await reply(driver, data);
    if (data.ticket !== undefined) port.postMessage(data.ticket);
  };
}

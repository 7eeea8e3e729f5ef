// NVRTC borrows SIGINT and SIGTERM, and puts their handlers back without their flags. Node's own handler raises its
// signal again and relies on a flag to have been removed by then, so after a compile Ctrl-C would spin forever.

import { constants } from "node:os";
import { ffi } from "../../../host/ffi.js";

/** Linux's `struct sigaction`, in words of 32 bits, and where its flags are. */
const [ACTION_WORDS, FLAGS] = [38, 34];
const SA_RESETHAND = 0x80000000;

/** Swaps Node's own handlers for the system's default, which ends the process too. A program's listeners stay. */
export function dropOneShotHandlers(): void {
  if (process.platform !== "linux") return;
  const sigaction = ffi().load(null).func("int sigaction(int, void *, void *)");
  for (const signal of [constants.signals.SIGINT, constants.signals.SIGTERM]) {
    const action = new Uint32Array(ACTION_WORDS);
    sigaction(signal, null, action);
    if (action[FLAGS] & SA_RESETHAND) sigaction(signal, action.fill(0), null);
  }
}

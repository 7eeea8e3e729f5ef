// Child processes whose end can be polled. `child_process` reports only to the event loop, which a synchronous loop
// never reaches, and it forks, which is slow in a process that holds gigabytes of tensors.

import { constants as files } from "node:fs";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { UnavailableError } from "../base/errors.js";
import { ffi } from "./ffi.js";

const WNOHANG = 1;
const POSIX_SPAWN_SETPGROUP = 2;
/** More than any C library takes for the opaque settings of a spawn. */
const SETTINGS_BYTES = 1024;

function bindLibc() {
  const libc = ffi().load(null);
  return {
    initActions: libc.func("int posix_spawn_file_actions_init(void *)"),
    addOpen: libc.func("int posix_spawn_file_actions_addopen(void *, int, const char *, int, int)"),
    addDuplicate: libc.func("int posix_spawn_file_actions_adddup2(void *, int, int)"),
    destroyActions: libc.func("int posix_spawn_file_actions_destroy(void *)"),
    initAttributes: libc.func("int posix_spawnattr_init(void *)"),
    setFlags: libc.func("int posix_spawnattr_setflags(void *, short)"),
    destroyAttributes: libc.func("int posix_spawnattr_destroy(void *)"),
    spawn: libc.func("int posix_spawn(void *, const char *, void *, void *, const char **, const char **)"),
    wait: libc.func("int waitpid(int, void *, int)"),
  };
}

let bound: ReturnType<typeof bindLibc> | undefined;

function libc(): ReturnType<typeof bindLibc> {
  if (bound === undefined) {
    bound = bindLibc();
    // First, so that nothing still writes to the scratch folder when that is removed.
    process.prependOnceListener("exit", () => {
      for (const child of running) child.kill();
    });
  }
  return bound;
}

/** Calls `work` when this process exits, while it can still start others and wait for them. */
export function beforeChildrenAreKilled(work: () => void): void {
  libc();
  process.prependOnceListener("exit", work);
}

const running = new Set<Subprocess>();

/** A running program. It never keeps this process alive, and is killed when this one exits. */
export class Subprocess {
  readonly #id: number;
  readonly #status = new Int32Array(new ArrayBuffer(4));

  /** Starts the program at the path `command[0]`, with all its output going to the file `log`. */
  constructor(command: readonly string[], variables: NodeJS.ProcessEnv, log: string) {
    const c = libc();
    const [actions, attributes] = [Buffer.alloc(SETTINGS_BYTES), Buffer.alloc(SETTINGS_BYTES)];
    const id = new Int32Array(new ArrayBuffer(4));
    c.initActions(actions);
    c.addOpen(actions, 1, log, files.O_WRONLY | files.O_CREAT | files.O_TRUNC, 0o600);
    c.addDuplicate(actions, 1, 2);
    c.initAttributes(attributes);
    // In a group of its own, so that its children can be killed with it.
    c.setFlags(attributes, POSIX_SPAWN_SETPGROUP);
    const environment = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
    const error: number = c.spawn(id, command[0], actions, attributes, [...command, null], [...environment, null]);
    c.destroyActions(actions);
    c.destroyAttributes(attributes);
    if (error !== 0) throw new UnavailableError(`${command[0]} could not be started (${getSystemErrorName(-error)})`);
    this.#id = id[0];
    running.add(this);
  }

  hasEnded(): boolean {
    return this.#reap(WNOHANG);
  }

  /** Waits for the end, and tells whether the program succeeded. */
  wait(): boolean {
    while (!this.#reap(0));
    return this.#status[0] === 0;
  }

  kill(): void {
    if (this.hasEnded()) return;
    process.kill(-this.#id, "SIGKILL");
    this.wait();
  }

  #reap(options: number): boolean {
    if (!running.has(this)) return true;
    const result: number = libc().wait(this.#id, this.#status, options);
    if (result === 0 || (result < 0 && ffi().errno() === constants.errno.EINTR)) return false;
    running.delete(this);
    return true;
  }
}

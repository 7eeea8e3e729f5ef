// Python's pickles, in protocols 2 to 5. A pickle is a program for a stack machine. This one builds data, and leaves
// the meaning of every name to its caller, so nothing in a file is ever run.

import { FileError } from "../base/errors.js";
import type { Source } from "./file-system.js";
import { quote, readBytes, refuse, requireBytes } from "./sources.js";

/** A `dict` or a `set` as it is filled. Its keys may be anything, so it is no object of the language yet. */
export class Collection {
  constructor(
    readonly kind: "dict" | "set",
    /** In a `dict`, keys and values alternate. */
    readonly items: unknown[] = [],
  ) {}
}

/** What a pickle leaves to its reader. Each method throws if it does not accept. */
export interface Resolver {
  /** The value of a name such as `collections.OrderedDict`. */
  global(name: string): unknown;
  call(callee: unknown, args: readonly unknown[]): unknown;
  setState(target: unknown, state: unknown): void;
  /** What a persistent id stands for, which is kept outside the pickle. */
  persistent(id: unknown): unknown;
}

const WINDOW_BYTES = 2 ** 20;
const MAX_NAME_BYTES = 1000;
/** Converting a longer integer takes quadratic time. */
const MAX_INTEGER_BYTES = 2 ** 12;

// Estimates of memory. One byte of a pickle can make a container, and a few can copy all that came before.
const [VALUE_COST, CONTAINER_COST] = [32, 200];
const MAX_COST_PER_BYTE = 256;
/** The values take about as much again once they are converted. */
const MAX_COST = 2 ** 29;
const TOO_LARGE = "its pickle holds too much besides tensors: over 1 GB, or far more than its size accounts for";

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Thrown by an instruction that reaches past the window, before it has changed anything. */
class Underflow {
  constructor(readonly end: number) {}
}

/** The part of a source that is in memory. A pickle does not say how long it is, and gigabytes may follow it. */
class Window {
  #bytes: Uint8Array = new Uint8Array();
  #start: number;

  constructor(
    readonly source: Source,
    public position: number,
  ) {
    this.#start = position;
  }

  async moveTo(start: number, end: number): Promise<void> {
    const length = Math.max(end - start, Math.min(WINDOW_BYTES, this.source.size - start));
    this.#bytes = await readBytes(this.source, start, length, "the pickle");
    this.#start = this.position = start;
  }

  /** Passes `length` bytes, and gives the index of the first. */
  #advance(length: number): number {
    const index = this.position - this.#start;
    if (index + length > this.#bytes.length) throw new Underflow(this.position + length);
    this.position += length;
    return index;
  }

  bytes(length: number): Uint8Array {
    const index = this.#advance(length);
    return this.#bytes.subarray(index, index + length);
  }

  unsigned(width: number): number {
    const index = this.#advance(width);
    let value = 0;
    for (let i = width - 1; i >= 0; i--) value = value * 256 + this.#bytes[index + i];
    return value;
  }

  /** Bytes that follow their length, which has `width` bytes. */
  counted(width: number): Uint8Array {
    return this.bytes(this.unsigned(width));
  }

  line(): string {
    const index = this.position - this.#start;
    const rest = this.#bytes.subarray(index, index + MAX_NAME_BYTES);
    const length = rest.indexOf(0x0a);
    if (length >= 0) return parseText(this.bytes(length + 1).subarray(0, length));
    throw rest.length < MAX_NAME_BYTES ? new Underflow(this.position + rest.length + 1) : damaged("a name has no end");
  }
}

const damaged = (cause: string): Error => new FileError(`the pickle is damaged: ${cause}`);

/** A number where that is exact. */
const narrowed = (value: bigint): number | bigint => (Number.isSafeInteger(Number(value)) ? Number(value) : value);

function parseInteger(bytes: Uint8Array): number | bigint {
  if (bytes.length > MAX_INTEGER_BYTES)
    throw new FileError(`it holds an integer of ${bytes.length} bytes, of ${MAX_INTEGER_BYTES} at most`);
  const bits = bytes.reduceRight((high, byte) => (high << 8n) | BigInt(byte), 0n);
  return narrowed(BigInt.asIntN(8 * bytes.length, bits));
}

function parseDecimal(text: string): number | bigint {
  if (!/^-?\d+$/.test(text)) throw damaged(`${quote(text)} is no integer`);
  return narrowed(BigInt(text));
}

/** Python also encodes lone surrogates, as in the names of files that are not UTF-8, and a decoder refuses those. */
function parseText(bytes: Uint8Array): string {
  let [text, start] = ["", 0];
  try {
    for (let at = bytes.indexOf(0xed); at >= 0; at = bytes.indexOf(0xed, at + 1)) {
      if (bytes[at + 1] >> 5 !== 0b101 || bytes[at + 2] >> 6 !== 0b10) continue;
      const surrogate = 0xd000 | ((bytes[at + 1] & 0x3f) << 6) | (bytes[at + 2] & 0x3f);
      text += utf8.decode(bytes.subarray(start, at)) + String.fromCharCode(surrogate);
      start = at + 3;
    }
    return text + utf8.decode(bytes.subarray(start));
  } catch {
    throw damaged("a string is not in UTF-8");
  }
}

const parseFloat64 = (bytes: Uint8Array): number => new DataView(bytes.buffer, bytes.byteOffset).getFloat64(0);

const itemCount = (value: unknown): number =>
  value instanceof Collection ? value.items.length : Array.isArray(value) ? value.length : 0;

const byteCount = (value: unknown): number =>
  typeof value === "string" || value instanceof Uint8Array ? value.length : 0;

class Machine {
  readonly #stack: unknown[] = [];
  readonly #marks: number[] = [];
  readonly #memo: unknown[] = [];
  cost = 0;

  constructor(
    readonly input: Window,
    readonly resolver: Resolver,
  ) {}

  push(value: unknown): void {
    this.#stack.push(value);
    if (typeof value === "object" && value !== null) this.cost += CONTAINER_COST;
  }

  /** The top `count` values, or else all since the last mark. */
  take(count?: number): unknown[] {
    const start = count === undefined ? this.#marks.pop() : this.#stack.length - count;
    if (start === undefined || start < (this.#marks.at(-1) ?? 0)) throw damaged("an instruction lacks its operands");
    return this.#stack.splice(start);
  }

  get top(): unknown {
    if (this.#stack.length <= (this.#marks.at(-1) ?? 0)) throw damaged("an instruction lacks its operands");
    return this.#stack.at(-1);
  }

  mark(): void {
    this.#marks.push(this.#stack.length);
  }

  /** Python numbers the entries in order, and its optimizer leaves none out. Python 2 began at 1. */
  remember(index = this.#memo.length): void {
    if (index > this.#memo.length + 1) throw damaged(`its memo skips to entry ${index}`);
    this.#memo[index] = this.top;
  }

  recall(index: number): void {
    if (this.#memo[index] === undefined) throw damaged(`its memo has no entry ${index}`);
    this.#stack.push(this.#memo[index]);
  }

  extend(kind: "list" | Collection["kind"], items: readonly unknown[]): void {
    const { top } = this;
    const target = kind === "list" ? top : top instanceof Collection && top.kind === kind && top.items;
    if (!Array.isArray(target)) throw damaged(`it adds items to what is no ${kind}`);
    if (kind === "dict" && items.length % 2) throw damaged("a key has no value");
    for (const item of items) target.push(item);
  }

  global(module: unknown, name: unknown): void {
    if (typeof module !== "string" || typeof name !== "string" || module.length + name.length > MAX_NAME_BYTES)
      throw damaged(`${quote([module, name])} is no name`);
    this.push(this.resolver.global(`${module === "__builtin__" ? "builtins" : module}.${name}`));
  }

  call(): void {
    const [callee, args] = this.take(2);
    if (!Array.isArray(args)) throw damaged("the arguments of a call are no tuple");
    for (const arg of args) this.cost += VALUE_COST * (1 + itemCount(arg)) + byteCount(arg);
    this.push(this.resolver.call(callee, args));
  }

  build(): void {
    const [state] = this.take(1);
    this.resolver.setState(this.top, state);
  }
}

type Instruction = (machine: Machine, input: Window) => void;

const STOP = 0x2e;

/** By opcode, with the names that `pickletools` prints. Tuples and lists are both arrays. */
const INSTRUCTIONS: Partial<Record<number, Instruction>> = {
  128 /* PROTO */: (_, input) => {
    const protocol = input.unsigned(1);
    if (protocol < 2 || protocol > 5)
      throw new FileError(`its pickle has protocol ${protocol}, but only 2 to 5 are known`);
  },
  149 /* FRAME */: (_, input) => input.bytes(8),
  40 /* MARK */: (m) => m.mark(),
  48 /* POP */: (m) => m.take(1),
  49 /* POP_MARK */: (m) => m.take(),

  78 /* NONE */: (m) => m.push(null),
  136 /* NEWTRUE */: (m) => m.push(true),
  137 /* NEWFALSE */: (m) => m.push(false),
  73 /* INT */: (m, input) => m.push(parseDecimal(input.line())),
  74 /* BININT */: (m, input) => m.push(input.unsigned(4) | 0),
  75 /* BININT1 */: (m, input) => m.push(input.unsigned(1)),
  77 /* BININT2 */: (m, input) => m.push(input.unsigned(2)),
  138 /* LONG1 */: (m, input) => m.push(parseInteger(input.counted(1))),
  139 /* LONG4 */: (m, input) => m.push(parseInteger(input.counted(4))),
  71 /* BINFLOAT */: (m, input) => m.push(parseFloat64(input.bytes(8))),

  85 /* SHORT_BINSTRING */: (m, input) => m.push(parseText(input.counted(1))),
  84 /* BINSTRING */: (m, input) => m.push(parseText(input.counted(4))),
  140 /* SHORT_BINUNICODE */: (m, input) => m.push(parseText(input.counted(1))),
  88 /* BINUNICODE */: (m, input) => m.push(parseText(input.counted(4))),
  141 /* BINUNICODE8 */: (m, input) => m.push(parseText(input.counted(8))),
  67 /* SHORT_BINBYTES */: (m, input) => m.push(input.counted(1).slice()),
  66 /* BINBYTES */: (m, input) => m.push(input.counted(4).slice()),
  142 /* BINBYTES8 */: (m, input) => m.push(input.counted(8).slice()),
  150 /* BYTEARRAY8 */: (m, input) => m.push(input.counted(8).slice()),

  41 /* EMPTY_TUPLE */: (m) => m.push([]),
  133 /* TUPLE1 */: (m) => m.push(m.take(1)),
  134 /* TUPLE2 */: (m) => m.push(m.take(2)),
  135 /* TUPLE3 */: (m) => m.push(m.take(3)),
  116 /* TUPLE */: (m) => m.push(m.take()),
  93 /* EMPTY_LIST */: (m) => m.push([]),
  97 /* APPEND */: (m) => m.extend("list", m.take(1)),
  101 /* APPENDS */: (m) => m.extend("list", m.take()),
  125 /* EMPTY_DICT */: (m) => m.push(new Collection("dict")),
  115 /* SETITEM */: (m) => m.extend("dict", m.take(2)),
  117 /* SETITEMS */: (m) => m.extend("dict", m.take()),
  143 /* EMPTY_SET */: (m) => m.push(new Collection("set")),
  144 /* ADDITEMS */: (m) => m.extend("set", m.take()),
  145 /* FROZENSET */: (m) => m.push(m.resolver.call(m.resolver.global("builtins.frozenset"), [m.take()])),

  113 /* BINPUT */: (m, input) => m.remember(input.unsigned(1)),
  114 /* LONG_BINPUT */: (m, input) => m.remember(input.unsigned(4)),
  148 /* MEMOIZE */: (m) => m.remember(),
  104 /* BINGET */: (m, input) => m.recall(input.unsigned(1)),
  106 /* LONG_BINGET */: (m, input) => m.recall(input.unsigned(4)),

  99 /* GLOBAL */: (m, input) => m.global(input.line(), input.line()),
  147 /* STACK_GLOBAL */: (m) => m.global(...(m.take(2) as [unknown, unknown])),
  82 /* REDUCE */: (m) => m.call(),
  129 /* NEWOBJ */: (m) => m.call(),
  98 /* BUILD */: (m) => m.build(),
  81 /* BINPERSID */: (m) => m.push(m.resolver.persistent(m.take(1)[0])),
};

/** The value of the pickle that starts at `position`, and where it ends. */
export async function unpickle(
  source: Source,
  position: number,
  resolver: Resolver,
): Promise<{ value: unknown; end: number }> {
  const input = new Window(source, position);
  const machine = new Machine(input, resolver);
  for (;;) {
    const start = input.position;
    try {
      const opcode = input.unsigned(1);
      if (opcode === STOP) return { value: machine.top, end: input.position };
      const instruction = INSTRUCTIONS[opcode];
      if (!instruction)
        throw new FileError(`the pickle is damaged, or of a protocol before 2: it has opcode ${opcode}`);
      instruction(machine, input);
    } catch (error) {
      if (!(error instanceof Underflow)) refuse(source, (error as Error).message);
      requireBytes(source, error.end, "the pickle");
      if (machine.cost + error.end - start > MAX_COST) refuse(source, TOO_LARGE);
      await input.moveTo(start, error.end);
      continue;
    }
    machine.cost += VALUE_COST + input.position - start;
    if (machine.cost > Math.min(MAX_COST, MAX_COST_PER_BYTE * (input.position - position))) refuse(source, TOO_LARGE);
  }
}

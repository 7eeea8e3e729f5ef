// The memory of a simulated GPU. It throws where a real one would quietly give something else.

import { isHalf } from "../../../dist/base/dtype.js";
import { HALF_CODECS } from "../../../dist/base/half.js";

const same = (value) => value;

export class Elements {
  constructor({ name, dtype }, data) {
    const { encode, decode } = isHalf(dtype) ? HALF_CODECS[dtype] : { encode: same, decode: same };
    Object.assign(this, { name, data, encode, decode });
  }

  load(at) {
    return this.decode(this.data[this.#checked(at)]);
  }

  store(at, value) {
    this.data[this.#checked(at)] = this.encode(value);
  }

  #checked(at) {
    if (at >= 0 && at < this.data.length) return at;
    throw new Error(`${this.name}[${at}] is out of bounds`);
  }
}

/** What a new buffer holds: something that shows if it is used. */
export const garbage = ({ dtype }, length) => new Array(length).fill(dtype.endsWith("int64") ? 123n : 123);

const SEVERAL = Symbol("several threads");

/** Between two barriers, an element that one thread writes is touched by no other. */
export class SharedElements extends Elements {
  #writers = new Map();
  #readers = new Map();

  /** `block.running` is the thread that runs. */
  constructor(buffer, length, block) {
    super(buffer, garbage(buffer, length));
    this.block = block;
  }

  load(at) {
    const { running } = this.block;
    this.#claim(this.#writers, at);
    this.#readers.set(at, (this.#readers.get(at) ?? running) === running ? running : SEVERAL);
    return super.load(at);
  }

  store(at, value) {
    this.#claim(this.#writers, at);
    this.#claim(this.#readers, at);
    this.#writers.set(at, this.block.running);
    super.store(at, value);
  }

  passBarrier() {
    this.#writers.clear();
    this.#readers.clear();
  }

  #claim(users, at) {
    const { running } = this.block;
    if ((users.get(at) ?? running) !== running) throw new Error(`threads race for ${this.name}[${at}]`);
  }
}

export class Pointer {
  constructor(elements, offset = 0) {
    this.elements = elements;
    this.offset = offset;
  }

  plus(index) {
    return new Pointer(this.elements, this.offset + Number(index));
  }

  load(index) {
    return this.elements.load(this.offset + Number(index));
  }

  store(index, value) {
    this.elements.store(this.offset + Number(index), value);
  }
}

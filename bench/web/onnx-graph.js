// Writes ONNX models, so that ONNX Runtime gets the weights that the other libraries do. The numbers are onnx.proto's fields.

function varint(value) {
  const bytes = [];
  for (let rest = BigInt.asUintN(64, BigInt(value)); bytes.length === 0 || rest > 0n; rest >>= 7n)
    bytes.push(Number(rest & 127n) | (rest > 127n ? 128 : 0));
  return Uint8Array.from(bytes);
}

const bytesOf = ({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength);

/** A message is a list of pieces, so that weights are copied only once. */
function field(number, value) {
  if (typeof value === "number") return [varint(number << 3), varint(value)];
  const pieces = typeof value === "string" ? [new TextEncoder().encode(value)] : value;
  return [varint((number << 3) | 2), varint(pieces.reduce((sum, { length }) => sum + length, 0)), ...pieces];
}

const each = (number, values) => values.flatMap((value) => field(number, value));

const TYPES = { Float32Array: 1, Int32Array: 6, BigInt64Array: 7 };
export const [FLOAT, INT32] = [TYPES.Float32Array, TYPES.Int32Array];

function attribute([name, value]) {
  const [type, pieces] = Array.isArray(value)
    ? [7, each(8, value)]
    : typeof value === "string"
      ? [3, field(4, value)]
      : Number.isInteger(value)
        ? [2, field(3, value)]
        : [1, [varint((2 << 3) | 5), bytesOf(Float32Array.of(value))]];
  return [...field(1, name), ...pieces, ...field(20, type)];
}

/** A size that is a string may vary. */
function valueInfo(name, type, shape) {
  const sizes = shape?.map((size) => field(typeof size === "string" ? 2 : 1, size));
  return [...field(1, name), ...field(2, field(1, [...field(1, type), ...(sizes ? field(2, each(1, sizes)) : [])]))];
}

/** Values go by their names. */
export class Graph {
  #pieces = [];
  #count = 0;

  #add(number, message) {
    this.#pieces.push(...field(number, message));
  }

  constant({ shape, values }) {
    const name = `v${this.#count++}`;
    const type = TYPES[values.constructor.name];
    this.#add(5, [...each(1, shape), ...field(2, type), ...field(8, name), ...field(9, [bytesOf(values)])]);
    return name;
  }

  input(name, type, shape) {
    this.#add(11, valueInfo(name, type, shape));
    return name;
  }

  /** An input with a default. The session holds it as it does a constant, but folds nothing that reads it. */
  resident(tensor) {
    return this.input(this.constant(tensor), TYPES[tensor.values.constructor.name], tensor.shape);
  }

  /** An operand that is a number stands for a float32, and a list for int64s. Several `results` come as a list. */
  apply(operator, operands, { results = 1, ...attributes } = {}) {
    const inputs = operands.map((operand) => {
      if (typeof operand === "string") return operand;
      if (typeof operand === "number") return this.constant({ shape: [], values: Float32Array.of(operand) });
      return this.constant({ shape: [operand.length], values: BigInt64Array.from(operand, BigInt) });
    });
    const outputs = Array.from({ length: results }, () => `v${this.#count++}`);
    const settings = Object.entries(attributes).map(attribute);
    this.#add(1, [...each(1, inputs), ...each(2, outputs), ...field(4, operator), ...each(5, settings)]);
    return results === 1 ? outputs[0] : outputs;
  }

  output(name, type = FLOAT) {
    this.#add(12, valueInfo(name, type));
    return name;
  }

  /** The model's bytes, at version 21 of the operators. */
  serialize() {
    const pieces = [...field(1, 10), ...field(7, [...this.#pieces, ...field(2, "graph")]), ...field(8, field(2, 21))];
    const bytes = new Uint8Array(pieces.reduce((sum, { length }) => sum + length, 0));
    let position = 0;
    for (const piece of pieces) {
      bytes.set(piece, position);
      position += piece.length;
    }
    return bytes;
  }
}

// The binary format of a module.

export type Bytes = readonly number[];

export const VALUE_TYPES = { i32: 0x7f, i64: 0x7e, f32: 0x7d, f64: 0x7c, v128: 0x7b } as const;
export type ValueType = keyof typeof VALUE_TYPES;

/** The type of a block that gives nothing. */
export const NO_RESULT = 0x40;

/** LEB128. */
export function unsigned(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...unsigned(value >>> 7)];
}

export function signed(value: bigint): number[] {
  const low = Number(value & 0x7fn);
  return value >= -0x40n && value < 0x40n ? [low] : [low | 0x80, ...signed(value >> 7n)];
}

export interface FunctionType {
  readonly parameters: readonly ValueType[];
  readonly result: ValueType | undefined;
}

export interface DefinedFunction extends FunctionType {
  readonly name: string;
  /** Those after the parameters. */
  readonly locals: readonly ValueType[];
  /** A string stands for the index of the function with that name. */
  readonly code: readonly (number | string)[];
}

export interface ModuleParts {
  /** The memory is imported as `host.memory`, and global 0, an i32, as `host.scratch`. */
  readonly isShared: boolean;
  /** By their module and name, with a dot between. */
  readonly imports: ReadonlyMap<string, FunctionType>;
  /** All are exported. */
  readonly functions: readonly DefinedFunction[];
}

const HEADER = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTIONS = { types: 1, imports: 2, functions: 3, exports: 7, code: 10 };
const KINDS = { function: 0, memory: 2, global: 3 };
const [FUNCTION_TYPE, IMMUTABLE] = [0x60, 0];
const LIMITS = { unshared: [0, 0], shared: [3, 0, ...unsigned(2 ** 16)] };

const joined = (parts: readonly Bytes[]): Bytes => ([] as number[]).concat(...parts);
const sized = (bytes: Bytes): Bytes => unsigned(bytes.length).concat(bytes);
const list = (items: readonly Bytes[]): Bytes => joined([unsigned(items.length), ...items]);
const text = (name: string): Bytes => sized([...name].map((character) => character.charCodeAt(0)));
const section = (name: keyof typeof SECTIONS, items: readonly Bytes[]): Bytes =>
  joined([[SECTIONS[name]], sized(list(items))]);

const typeList = (types: readonly ValueType[]): Bytes => sized(types.map((type) => VALUE_TYPES[type]));
const functionType = ({ parameters, result }: FunctionType): Bytes =>
  joined([[FUNCTION_TYPE], typeList(parameters), typeList(result ? [result] : [])]);
const imported = (path: string, ...description: number[]): Bytes => joined([...path.split(".").map(text), description]);

/** Each function has a type of its own, with its own index. */
export function assemble({ isShared, imports, functions }: ModuleParts): Uint8Array {
  const names = [...imports.keys(), ...functions.map(({ name }) => name)];
  const indexOf = (name: string): Bytes => unsigned(names.indexOf(name));
  const bodyOf = ({ locals, code }: DefinedFunction): Bytes => {
    const body = [...list(locals.map((type) => [1, VALUE_TYPES[type]]))];
    for (const item of code) {
      if (typeof item === "string") body.push(...indexOf(item));
      else body.push(item);
    }
    return sized(body);
  };
  const [types, exports] = [
    functions.map(({ name }) => indexOf(name)),
    functions.map(({ name }) => joined([text(name), [KINDS.function], indexOf(name)])),
  ];
  return new Uint8Array(
    joined([
      HEADER,
      section("types", [...imports.values(), ...functions].map(functionType)),
      section("imports", [
        imported("host.memory", KINDS.memory, ...LIMITS[isShared ? "shared" : "unshared"]),
        imported("host.scratch", KINDS.global, VALUE_TYPES.i32, IMMUTABLE),
        ...[...imports.keys()].map((path) => imported(path, KINDS.function, ...indexOf(path))),
      ]),
      section("functions", types),
      section("exports", exports),
      section("code", functions.map(bodyOf)),
    ]),
  );
}

// How the low IR is spelled in CUDA C, and in the C family where the two agree.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CudaPrinter } from "../../dist/backends/cuda/printer.js";
import { Builder } from "../../dist/codegen/low/builder.js";
import * as E from "../../dist/codegen/low/expressions.js";

const { add, apply, cast, intrinsic, load, mul, pointer, sub, where } = E;

const [a, b, c] = ["a", "b", "c"].map((name) => E.variable(name, E.INT64));
const [x, ok, n] = [E.variable("x", E.typeOf("float32")), E.variable("ok", E.BOOL), E.variable("n", E.UINT32)];
const buffer = (dtype, name = "p", space = "global") => ({ name, dtype, space, written: true });
const at = (dtype, mask) => ({ buffer: buffer(dtype), index: a, mask });

const EXPRESSIONS = {
  "a - (b + c)": sub(a, add(b, c)),
  "a - b + c": add(sub(a, b), c),
  "(a + 1) * b": mul(add(a, 1), b),
  "a / (b * c)": apply("quotient", a, mul(b, c)),
  "(a & 3) == 0": apply("eq", apply("and", a, 3), 0),
  "ok && (a < b || ok)": E.allOf(ok, apply("orElse", apply("lt", a, b), ok)),
  "(ok ? a : b) + c": add(where(ok, a, b), c),
  "(i64)((u64)a + b)": apply("add", a, b),
  "(i64)(n * 4)": cast(mul(n, 4), "int64"),
  "1LL << a": apply("shl", 1, a),
  "x * (ok ? from_float16(p[a]) : 0.0f)": mul(x, load(at("float16", ok))),
  "max_or_nan(x, 0.0f)": apply("max", x, 0),
  "round_to_bfloat16(x)": apply("roundToBfloat16", x),
  "exp2(exp2_)": apply("exp2", E.variable("exp2", E.typeOf("float64"))),
  "blockDim.y": intrinsic({ name: "blockSize", axis: "y" }, E.UINT32),
  "gridDim.x": intrinsic({ name: "gridSize", axis: "x" }, E.UINT32),
  "__shfl_sync(~0u, +x, n)": intrinsic({ name: "shuffleFrom" }, x.type, x, n),
  "__shfl_up_sync(~0u, +x, n)": intrinsic({ name: "shuffleUp" }, x.type, x, n),
  "__shfl_xor_sync(~0u, +x, n)": intrinsic({ name: "shuffleXor" }, x.type, x, n),
  "__syncthreads_or(ok)": intrinsic({ name: "blockAny" }, E.BOOL, ok),
};

const STATEMENTS = {
  "__syncthreads();": (out) => out.add({ kind: "barrier" }),
  "__shared__ u16 tile[65];": (out) => out.allocate("tile", "float16", 65, "shared"),
  "Vectors<f32, 4, 2> v;": (out) =>
    out.add({ kind: "allocate", buffer: buffer("float32", "v", "local"), length: 8, lanes: 4 }),
  "if (ok) p[a] = to_bfloat16(x);": (out) => out.store(at("bfloat16", ok), x),
  "p[a] = p[b];": (out) => out.store(at("float16"), load({ buffer: buffer("float16"), index: b })),
  "atomicAdd((u64*)&p[a], (u64)b);": (out) => out.store(at("int64"), b, "add"),
  "atomicMin((i64*)&p[a], (i64)b);": (out) => out.store(at("int64"), b, "min"),
  "add_bfloat16(&p[a], x);": (out) => out.store(at("bfloat16"), x, "add"),
  "update_atomically(&p[a], [&](u16 old) { return to_float16(from_float16(old) * x); });": (out) =>
    out.store(at("float16"), x, "mul"),
  "load_vector(v, n, p, a, b, 3);": (out) => {
    const [target, source] = [pointer(buffer("int8", "v", "local"), n), pointer(buffer("int8"), a)];
    out.intrinsic({ name: "loadVector", lanes: 4 }, target, source, b, E.constant(3, E.UINT32));
  },
  "store_bfloat16<8>(&p[a], v);": (out) => {
    const [target, source] = [pointer(buffer("bfloat16"), a), pointer(buffer("float32", "v", "local"))];
    out.intrinsic({ name: "storeVector", lanes: 8 }, target, source);
  },
  "UNROLL for (u32 n = 0; n < 4; n++) fail(failure, first_site + 2, a);": (out) =>
    out.for(n, { end: 4, unrolled: true }, () => out.add({ kind: "fail", site: 2, witness: a })),
  "for (i64 a = b; a < c; a += 2) break;": (out) =>
    out.for(a, { start: b, end: c, step: 2 }, () => out.block(() => out.add({ kind: "break" }))),
};

test("expressions have the parentheses and conversions that they need", () => {
  const printed = Object.values(EXPRESSIONS).map((expression) => new CudaPrinter().expression(expression));
  assert.deepEqual(printed, Object.keys(EXPRESSIONS));
});

test("statements use the GPU's own instructions", () => {
  const out = new Builder();
  const printed = Object.values(STATEMENTS).flatMap((write) => new CudaPrinter().block(out.collect(() => write(out))));
  assert.deepEqual(printed, Object.keys(STATEMENTS));
});

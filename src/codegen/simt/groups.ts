// What the threads that share a row do together. Those near each other talk by shuffles, and the others through an
// *exchange* in shared memory, which has an element for each thread. All threads of a block make these calls together.

import { WORD_BITS } from "../../kernel/kernel.js";
import type { Combiner } from "../../kernel/scalar-ops.js";
import { type Builder, bufferParameter, subroutine } from "../low/builder.js";
import {
  add,
  apply,
  call,
  cast,
  constantValue,
  INT32,
  INT64,
  intrinsic,
  load,
  mul,
  pointer,
  sub,
  UINT32,
  variable,
  where,
} from "../low/expressions.js";
import type { Access, Buffer, Element, Expression, Subroutine, Type } from "../low/ir.js";
import type { Scope } from "./scope.js";
import { atMost, below, lowBits, THREAD_IN_BLOCK, uint32 } from "./threads.js";

/** `size` threads, `spacing` apart in their block, among which this one has the number `member`. All are uint32. */
export interface Group {
  readonly size: Expression;
  readonly spacing: Expression;
  readonly member: Expression;
}

const [SIZE, SPACING, MEMBER] = ["size", "spacing", "member"].map((name) => variable(name, UINT32));

const shuffled = (name: "shuffleFrom" | "shuffleXor" | "shuffleUp", value: Expression, n: Expression): Expression =>
  intrinsic({ name }, value.type, value, n);

const exchangeParameter = (element: Element): Buffer => bufferParameter("exchange", element, true, "shared");

const exchangeOf = (scope: Scope, element: Element) => pointer(scope.sharedByThreads(`exchange_${element}`, element));

/** Runs what `write` adds with the distances from `SPACING` up to `limit`, which double. */
function forDistances(out: Builder, limit: Expression, write: (distance: Expression) => void): void {
  const distance = out.mutable("distance", SPACING);
  out.while(below(distance, limit), () => {
    write(distance);
    out.assign(distance, mul(distance, 2));
  });
}

/** The threads that a group lies among, and how near to each other those are that talk by shuffles. */
function spanAndReach(out: Builder, subgroupSize: number): [span: Expression, reach: Expression] {
  return [out.let("span", mul(SIZE, SPACING)), out.let("reach", apply("max", SPACING, subgroupSize))];
}

/** Shows each thread's `value` to its block. Gives the index of member 0's, which the others follow at their spacing. */
function share(out: Builder, exchange: Buffer, value: Expression): Expression {
  out.add({ kind: "barrier" });
  out.store({ buffer: exchange, index: THREAD_IN_BLOCK }, value);
  out.add({ kind: "barrier" });
  return sub(THREAD_IN_BLOCK, mul(MEMBER, SPACING));
}

/** Combines the members' values within each run of `threads` threads of a subgroup, for all of them. */
function subgroupReducer(combiner: Combiner, type: Type): Subroutine {
  const [value, threads] = [variable("value", type), variable("threads", UINT32)];
  return subroutine(`subgroup_${combiner}_${type.element}`, [value, SPACING, threads], type, (out) => {
    const total = out.mutable("total", value);
    forDistances(out, threads, (distance) => {
      out.assign(total, apply(combiner, total, shuffled("shuffleXor", total, distance)));
    });
    return total;
  });
}

function reducer(combiner: Combiner, type: Type, subgroupSize: number): Subroutine {
  const [value, exchange] = [variable("value", type), exchangeParameter(type.element)];
  const name = `group_${combiner}_${type.element}_by_${subgroupSize}`;
  return subroutine(name, [value, exchange, SIZE, SPACING, MEMBER], type, (out) => {
    const inSubgroup = subgroupReducer(combiner, type);
    const [span, reach] = spanAndReach(out, subgroupSize);
    const partial = out.let("partial", call(inSubgroup, value, SPACING, apply("min", span, subgroupSize)));
    out.if(atMost(span, reach), () => out.add({ kind: "return", value: partial }));

    // Neighbours share out the subgroups' results. Each looks at another place of its subgroup, and so at another bank.
    const subgroups = apply("min", apply("quotient", span, subgroupSize), subgroupSize);
    const sharers = out.let("sharers", where(apply("eq", SPACING, 1), subgroups, 1));
    const first = out.let(
      "first",
      add(share(out, exchange, partial), mul(lowBits(MEMBER, sharers), add(reach, SPACING))),
    );
    const [step, total] = [mul(sharers, reach), out.mutable("total", load({ buffer: exchange, index: first }))];
    out.for(variable("at", UINT32), { start: step, end: span, step }, (at) => {
      out.assign(total, apply(combiner, total, load({ buffer: exchange, index: add(first, at) })));
    });
    return call(inSubgroup, total, SPACING, mul(sharers, SPACING));
  });
}

/** Without subgroups, the members' values fold in half in the exchange, again and again. */
function treeReducer(combiner: Combiner, type: Type): Subroutine {
  const [value, exchange] = [variable("value", type), exchangeParameter(type.element)];
  return subroutine(`tree_${combiner}_${type.element}`, [value, exchange, SIZE, SPACING, MEMBER], type, (out) => {
    const first = out.let("first", share(out, exchange, value));
    const own = { buffer: exchange, index: THREAD_IN_BLOCK };
    const half = out.mutable("half", apply("shr", SIZE, 1));
    out.while(below(0, half), () => {
      const other = load({ buffer: exchange, index: add(THREAD_IN_BLOCK, mul(half, SPACING)) });
      out.if(below(MEMBER, half), () => out.store(own, apply(combiner, load(own), other)));
      out.add({ kind: "barrier" });
      out.assign(half, apply("shr", half, 1));
    });
    return load({ buffer: exchange, index: first });
  });
}

/** The values of all members combined, for each of them. */
export function reduceInGroup(scope: Scope, group: Group, combiner: Combiner, value: Expression): Expression {
  const { size, spacing, member } = group;
  const [span, { subgroupSize }] = [mul(size, spacing), scope.schedule.target];
  if (constantValue(size) === 1 && subgroupSize === 1) return value;
  if ((constantValue(span) ?? Infinity) <= subgroupSize)
    return call(subgroupReducer(combiner, value.type), value, spacing, span);
  const exchange = exchangeOf(scope, value.type.element);
  const callee = subgroupSize > 1 ? reducer(combiner, value.type, subgroupSize) : treeReducer(combiner, value.type);
  return call(callee, value, exchange, size, spacing, member);
}

/** Without subgroups, each member takes in the total of one that is twice as far before it as the last. */
function scanInExchange(
  out: Builder,
  combiner: Combiner,
  value: Expression,
  carry: Access,
  exchange: Buffer,
): Expression {
  const [span, place] = [out.let("span", mul(SIZE, SPACING)), out.let("place", mul(MEMBER, SPACING))];
  const earlier = (distance: Expression) => load({ buffer: exchange, index: sub(THREAD_IN_BLOCK, distance) });
  const total = out.mutable("total", value);
  forDistances(out, span, (distance) => {
    share(out, exchange, total);
    out.if(atMost(distance, place), () => out.assign(total, apply(combiner, earlier(distance), total)));
  });
  const last = out.let("last", add(share(out, exchange, total), sub(span, SPACING)));
  const before = out.mutable("before", load(carry));
  out.store(carry, apply(combiner, before, load({ buffer: exchange, index: last })));
  out.if(below(0, MEMBER), () => out.assign(before, apply(combiner, before, earlier(SPACING))));
  return before;
}

function scanner(combiner: Combiner, type: Type, subgroupSize: number): Subroutine {
  const [value, exchange] = [variable("value", type), exchangeParameter(type.element)];
  const carry = { buffer: bufferParameter("carry", type.element, true, "local"), index: uint32(0) };
  const name = `scan_${combiner}_${type.element}_by_${subgroupSize}`;
  return subroutine(name, [value, carry.buffer, exchange, SIZE, SPACING, MEMBER], type, (out) => {
    if (subgroupSize === 1) return scanInExchange(out, combiner, value, carry, exchange);
    const [span, reach] = spanAndReach(out, subgroupSize);
    const place = out.let("place", mul(MEMBER, SPACING));
    const inReach = out.let("in_reach", lowBits(place, reach));
    const total = out.mutable("total", value);
    forDistances(out, apply("min", span, subgroupSize), (distance) => {
      const earlier = out.let("earlier", shuffled("shuffleUp", total, distance));
      out.if(atMost(distance, inReach), () => out.assign(total, apply(combiner, earlier, total)));
    });
    const previous = out.let("previous", shuffled("shuffleUp", total, lowBits(SPACING, uint32(subgroupSize))));
    const before = out.mutable("before", load(carry));
    const addToCarry = (more: Expression) => out.store(carry, apply(combiner, load(carry), more));
    const lastMember = apply("or", lowBits(THREAD_IN_BLOCK, uint32(subgroupSize)), sub(span, SPACING));
    out.if(
      atMost(span, reach),
      () => addToCarry(shuffled("shuffleFrom", total, lastMember)),
      () => {
        const last = out.let("last", sub(add(share(out, exchange, total), reach), SPACING));
        out.for(variable("at", UINT32), { end: span, step: reach }, (at) => {
          out.if(apply("eq", at, sub(place, inReach)), () => out.assign(before, load(carry)));
          addToCarry(load({ buffer: exchange, index: add(last, at) }));
        });
      },
    );
    return where(apply("eq", inReach, 0), before, apply(combiner, before, previous));
  });
}

/** The one element of `carry` combined with the values of the earlier members. Then `carry` takes in those of all. */
export function scanInGroup(scope: Scope, group: Group, combiner: Combiner, value: Expression, carry: Buffer) {
  const callee = scanner(combiner, value.type, scope.schedule.target.subgroupSize);
  const exchange = exchangeOf(scope, value.type.element);
  return call(callee, value, pointer(carry), exchange, group.size, group.spacing, group.member);
}

/** The set bits go by way of shared memory, so that a subgroup writes whole lines. */
function appender(subgroupSize: number): Subroutine {
  const [end, keep, value] = [variable("end", INT64), variable("keep", INT32), variable("value", INT64)];
  const [target, exchange] = [bufferParameter("target", "int64", true), exchangeParameter("int32")];
  const [values, kept] = [
    bufferParameter("values", "int64", true, "shared"),
    bufferParameter("kept", "int16", true, "shared"),
  ];
  const parameters = [target, end, keep, value, exchange, values, kept, SIZE, MEMBER];
  return subroutine(`append_by_${subgroupSize}`, parameters, INT64, (out) => {
    const count = { buffer: out.allocate("count", "int32", 1), index: uint32(0) };
    out.store(count, 0);
    const [scan, carry] = [scanner("add", INT32, subgroupSize), pointer(count.buffer)];
    const before = call(scan, apply("bitCount", keep), carry, pointer(exchange), SIZE, uint32(1), MEMBER);
    const first = out.let("first", mul(sub(THREAD_IN_BLOCK, MEMBER), WORD_BITS));
    const next = out.mutable("next", add(first, cast(before, "uint32")));
    // The bits of the last iteration must have left. A scan that went through shared memory has seen to that.
    out.if(atMost(SIZE, subgroupSize), () => out.add({ kind: "barrier" }));
    out.store({ buffer: values, index: THREAD_IN_BLOCK }, value);
    const bits = out.mutable("bits", keep);
    out.while(apply("ne", bits, 0), () => {
      const less = out.let("less", apply("sub", bits, 1));
      const lowest = cast(apply("bitCount", apply("and", less, apply("not", bits))), "uint32");
      out.store({ buffer: kept, index: next }, cast(add(mul(THREAD_IN_BLOCK, WORD_BITS), lowest), "int16"));
      out.assign(next, add(next, 1));
      out.assign(bits, apply("and", bits, less));
    });
    out.add({ kind: "barrier" });
    const total = out.let("total", cast(load(count), "uint32"));
    const aligned = lowBits(apply("sub", MEMBER, cast(end, "uint32")), SIZE);
    out.for(variable("at", UINT32), { start: aligned, end: total, step: SIZE }, (at) => {
      const bit = out.let("bit", cast(load({ buffer: kept, index: add(first, at) }), "uint32"));
      const owners = load({ buffer: values, index: apply("quotient", bit, WORD_BITS) });
      const position = add(owners, cast(apply("remainder", bit, WORD_BITS), "int64"));
      out.store({ buffer: target, index: add(end, cast(at, "int64")) }, position);
    });
    return add(end, cast(total, "int64"));
  });
}

/**
 * Stores `value + b` for each set bit `b` of each member's `keep`, from `target[end]` on, and gives the new end. The
 * members must be neighbours.
 */
export function appendInGroup(scope: Scope, group: Group, target: Buffer, [end, keep, value]: readonly Expression[]) {
  const shared = [
    exchangeOf(scope, "int32"),
    pointer(scope.sharedByThreads("first_values", "int64")),
    pointer(scope.sharedByThreads("kept_bits", "int16", WORD_BITS)),
  ];
  const callee = appender(scope.schedule.target.subgroupSize);
  return call(callee, pointer(target), end, keep, value, ...shared, group.size, group.member);
}

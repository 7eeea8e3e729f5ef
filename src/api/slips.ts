// Python's spellings that JavaScript would accept in silence: `x[0]`, `x[mask] = 0`, `x.requires_grad`, `p.data = y`.

import { UsageTypeError } from "../base/errors.js";
import { camelCase } from "../base/names.js";

/** What `[]` makes of a number, a tensor, a slice, or a list of them. */
const SUBSCRIPT = /^(-?\d|tensor\(|slice\(|\[object |null$|\.\.\.$)/;

/** What to write in the place of an assignment to each of these. */
const ASSIGNMENTS = {
  data: "noGrad(() => x.copy_(value)), or assign a new nn.Parameter to the module's field",
  shape: "x = x.reshape(…)",
  dtype: "x = x.to(dtype)",
  device: "x = x.to(device)",
  T: "x.T.copy_(value)",
  mT: "x.mT.copy_(value)",
};

/** Otherwise a method would be hidden by the value, and outside strict mode a getter would ignore it. */
function refuseAssignments(prototype: object): void {
  for (const [key, cure] of Object.entries(ASSIGNMENTS)) {
    const { value, get = () => value } = Object.getOwnPropertyDescriptor(prototype, key) as PropertyDescriptor;
    const set = () => {
      throw new UsageTypeError(`a tensor's ${key} can't be assigned; write ${cure}`);
    };
    Object.defineProperty(prototype, key, { get, set });
  }
}

/** In `p.data.mul_(2)`, `data` is the method that reads a tensor, and the engine's error would name no cure. */
function refuseMethodsOfData(prototype: { data?: object }): void {
  const get: ProxyHandler<object>["get"] = (target, key, receiver) => {
    if (typeof key === "string" && !(key in target) && Object.hasOwn(prototype, key))
      throw new UsageTypeError(`a tensor's data is a method that copies its elements; write x.detach().${key}`);
    return Reflect.get(target, key, receiver);
  };
  Object.setPrototypeOf(prototype.data, new Proxy(Function.prototype, { get }));
}

/** Only what `prototype` and its instances lack reaches the proxy that is put beneath it. */
export function catchSlips(prototype: object): void {
  refuseAssignments(prototype);
  refuseMethodsOfData(prototype);
  function check(key: string | symbol, isWrite: boolean): void {
    if (typeof key !== "string") return;
    if (SUBSCRIPT.test(key))
      throw new UsageTypeError(
        `a tensor can't be indexed with []; write ${isWrite ? "x.at(…).set_(value)" : "x.index(…)"}`,
      );
    const meant = camelCase(key);
    if (meant !== key && Object.hasOwn(prototype, meant))
      throw new UsageTypeError(`a tensor has no ${key}; it is spelt ${meant}`);
  }
  const traps: ProxyHandler<object> = {
    get(target, key, receiver) {
      check(key, false);
      return Reflect.get(target, key, receiver);
    },
    set(target, key, value, receiver) {
      check(key, true);
      return Reflect.set(target, key, value, receiver);
    },
  };
  Object.setPrototypeOf(prototype, new Proxy({}, traps));
}

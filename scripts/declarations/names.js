// Where each public type stands. One that a public signature mentions is public, and is exported beside that signature.

import { SymbolFlags } from "typescript/sync";
import { entries, isGlobal, isOfHost, namespacesIn } from "./program.js";

/** For each type, the namespace that declares it and its name there. */
const homes = new Map();
for (const namespace of entries.flatMap(namespacesIn)) {
  for (const { name, symbol } of namespace.exports)
    if (symbol.flags & SymbolFlags.Type && !homes.has(symbol)) homes.set(symbol, { namespace, name });
}

const exported = new Set(homes.keys());

/** Whether the source exports this type to users. */
export const isExported = (symbol) => exported.has(symbol);

/** Whether this export of a type is the one that declares it. */
export const isHome = (namespace, { name, symbol }) =>
  homes.get(symbol).namespace === namespace && homes.get(symbol).name === name;

/** The names of the hosts' types that were mentioned. */
export const hostTypes = new Set();

const RESERVED = ["default", "export", "function", "in", "new", "var"];

/** A namespace, a function or a parameter may have a name that nothing can be declared by. */
export const identifier = (name) => (RESERVED.includes(name) ? `${name}_` : name);

/** The name of a type in `namespace`. One that has no home yet joins the exports there. */
export function nameOf(symbol, namespace) {
  if (isGlobal(symbol)) {
    if (isOfHost(symbol)) hostTypes.add(symbol.name);
    return symbol.name;
  }
  if (!homes.has(symbol)) {
    // A name in an inner namespace would hide the same one further out.
    let { name } = symbol;
    while ([...homes.values()].some((home) => home.name === name && home.namespace.file === namespace.file))
      name += "_";
    homes.set(symbol, { namespace, name });
    namespace.exports.push({ name, symbol, isValue: false });
  }
  const { namespace: home, name } = homes.get(symbol);
  const path = home === namespace ? [] : home.path.map(identifier);
  return [...(home.file === namespace.file ? [] : ["torch"]), ...path, name].join(".");
}

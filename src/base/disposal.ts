// `using` needs this symbol, which the first releases of Node 20 and some browsers lack. Bundlers stand in the same one.

if (!Symbol.dispose) Object.defineProperty(Symbol, "dispose", { value: Symbol.for("Symbol.dispose") });

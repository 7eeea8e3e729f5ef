import { backendOf } from "../../dist/runtime/devices.js";
import { device } from "./backend.js";

const runs = new Map();

// Plans ask for their routines when they first run, which is after this import.
const backend = backendOf(device);
const routineFor = backend.routine.bind(backend);
backend.routine = (name, ...signature) => {
  const routine = routineFor(name, ...signature);
  const run = (...call) => {
    runs.set(name, (runs.get(name) ?? 0) + 1);
    return routine.run(...call);
  };
  const get = (_, key) => (key === "run" ? run : routine[key]);
  return routine && new Proxy(routine, { get });
};

/** How often the routine `name` runs during `body`. */
export function runsOf(name, body) {
  runs.clear();
  body();
  return runs.get(name) ?? 0;
}

// Every stage of a compiled program as text, down to each backend's source.

import { renderKernel as renderC } from "../../dist/backends/c/render/kernel.js";
import { renderKernel as renderCuda } from "../../dist/backends/cuda/render/kernel.js";
import { renderJs } from "../../dist/backends/js/render.js";
import { VECTOR_UNITS } from "../../dist/host/vector-units.js";
import { describeSteps } from "../../dist/inspect/steps.js";
import { formatKernel } from "../../dist/kernel/print.js";

const RENDERERS = {
  kernels: formatKernel,
  js: renderJs,
  cu: (kernel) => renderCuda(kernel).text,
  ...Object.fromEntries(
    VECTOR_UNITS.map((unit) => [`${unit.isa}.c`, (kernel) => renderC(kernel, unit).text("kernel")]),
  ),
};

function describeStep({ number, depth, kind, results, after, reason, step }, kernels) {
  const kernel = step.action.kernel ? ` ${kernels.indexOf(step.action.kernel)} on [${step.action.buffers}]` : "";
  const memory = `allocates [${step.allocate}], releases [${step.release}]`;
  return `${"  ".repeat(depth)}#${number} ${kind}${kernel}: ${results}, after [${after}], ${memory}${reason ? `: ${reason}` : ""}`;
}

/** By the ending of a file's name. */
export function listingsOf({ traces, instance }) {
  const { plan } = instance.executable;
  const steps = describeSteps(plan);
  const kernels = [...new Set(steps.flatMap(({ step }) => step.action.kernel ?? []))];
  const sources = Object.entries(RENDERERS).map(([ending, render]) => [
    ending,
    kernels.map((kernel, i) => `// kernel ${i}\n${render(kernel)}`).join("\n\n"),
  ]);
  return {
    traces: [...traces, plan.trace].join("\n\n"),
    plan: steps.map((step) => describeStep(step, kernels)).join("\n"),
    ...Object.fromEntries(sources),
  };
}

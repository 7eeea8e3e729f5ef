// Every stage of a compiled program as text, down to each backend's source.

import { inspect } from "node:util";
import { renderKernel as renderC, simdTargetOf } from "../../dist/backends/c/render/kernel.js";
import { renderKernel as renderCuda } from "../../dist/backends/cuda/render.js";
import { TARGET } from "../../dist/backends/cuda/target.js";
import { renderJs } from "../../dist/backends/js/render.js";
import { printSubroutine } from "../../dist/codegen/low/print.js";
import { withCallees } from "../../dist/codegen/low/visit.js";
import { choose } from "../../dist/codegen/simd/choose/choose.js";
import { lower } from "../../dist/codegen/simd/lower/lower.js";
import { choose as chooseForGpu } from "../../dist/codegen/simt/choose.js";
import { lower as lowerForGpu } from "../../dist/codegen/simt/lower.js";
import { VECTOR_UNITS } from "../../dist/host/vector-units.js";
import { describeSteps } from "../../dist/inspect/steps.js";
import { formatKernel } from "../../dist/kernel/print.js";
import { launchesOf } from "../../dist/schedule/plan.js";

const printData = (data) => inspect(data, { depth: null, breakLength: 120, compact: 5 });

const printLow = (roots) => withCallees(roots).map(printSubroutine).join("\n\n");

function stagesOn(unit) {
  const scheduleOf = (kernel) => choose(kernel, simdTargetOf(unit));
  const lowOf = (kernel) => {
    const { entry, tasks } = lower(kernel, scheduleOf(kernel));
    return printLow([...tasks, entry]);
  };
  return [
    [`${unit.isa}.schedule`, (kernel) => printData(scheduleOf(kernel).versions)],
    [`${unit.isa}.low`, lowOf],
    [`${unit.isa}.c`, (kernel) => renderC(kernel, unit).text("kernel")],
  ];
}

const RENDERERS = {
  kernels: formatKernel,
  js: renderJs,
  "cuda.schedule": (kernel) => printData(chooseForGpu(kernel, TARGET)),
  "cuda.low": (kernel) => printLow([lowerForGpu(kernel, chooseForGpu(kernel, TARGET))]),
  cu: (kernel) => renderCuda(kernel).text,
  ...Object.fromEntries(VECTOR_UNITS.flatMap(stagesOn)),
};

function describeStep({ number, depth, kind, results, after, reason, step }, kernels) {
  const kernel = launchesOf(step.action)
    .map((launch) => ` ${kernels.indexOf(launch.kernel)} on [${launch.buffers}]`)
    .join("");
  const memory = `allocates [${step.allocate}], releases [${step.release}]`;
  return `${"  ".repeat(depth)}#${number} ${kind}${kernel}: ${results}, after [${after}], ${memory}${reason ? `: ${reason}` : ""}`;
}

/** By the ending of a file's name. */
export function listingsOf({ traces, instance }) {
  const { plan } = instance.executable;
  const steps = describeSteps(plan);
  const kernels = [...new Set(steps.flatMap(({ step }) => launchesOf(step.action).map(({ kernel }) => kernel)))];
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

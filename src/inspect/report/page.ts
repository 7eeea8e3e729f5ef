import { memoized, unique } from "../../base/arrays.js";
import type { Listing } from "../../frontend/jit/jit-programs.js";
import { formatOrigin } from "../../ir/print.js";
import type { Step } from "../../schedule/plan.js";
import { launchesOf } from "../../schedule/plan.js";
import { describeCompilation } from "../explain.js";
import { type Measurement, warmedBackendOf } from "../profile.js";
import { describeSteps, tally } from "../steps.js";
import type { Subject } from "../subjects.js";
import { formatBytes, formatFlops, formatTime } from "../units.js";
import { SCRIPT, STYLE } from "./assets.js";
import { drawGraph, type Timed } from "./graph.js";
import { html, type Markup } from "./markup.js";
import { showPasses } from "./passes.js";

type Measured = Timed & Measurement;

const NOT_RUN: Measurement = { milliseconds: 0, bytes: 0, flops: 0 };
const MOST_LINES = 6;

const totalOf = (steps: readonly Measured[]): number => steps.reduce((sum, step) => sum + step.milliseconds, 0);

function ratesOf({ milliseconds, bytes, flops }: Measured): string {
  if (milliseconds === 0) return "not run";
  const perSecond = 1000 / milliseconds;
  return `${formatBytes(bytes * perSecond)}/s${flops > 0 ? `, ${formatFlops(flops * perSecond)}/s` : ""}`;
}

const operatorsOf = (steps: readonly Measured[]): string =>
  unique(steps.flatMap(({ calls }) => calls.slice(-3).map(({ operator }) => operator))).join(", ");

function slowestLines(steps: readonly Measured[]): Markup[] {
  const groups = new Map<string | undefined, Measured[]>();
  for (const step of steps) memoized(groups, step.location, () => []).push(step);
  const lines = [...groups].sort(([, a], [, b]) => totalOf(b) - totalOf(a)).slice(0, MOST_LINES);
  return lines.map(
    ([line, own]) => html`<tr style="--heat:${totalOf(own) / totalOf(lines[0][1])}"><td>${formatTime(totalOf(own))}</td>
      <td><b>${line ?? "no line"}</b> <small>${tally(own)}</small></td></tr>`,
  );
}

const rowOf = (step: Measured): Markup =>
  html`<tr data-step="${step.number}" style="--heat:${step.heat.toFixed(2)}"><td>${formatTime(step.milliseconds)}</td>
    <td><b>${step.location}</b> ${operatorsOf([step])}<br><small>#${step.number} ${step.kind} · ${ratesOf(step)}</small></td></tr>`;

function detailsOf(step: Measured, source: number | undefined): Markup {
  const inputs = step.after.map((number) => html`<button data-step="${number}">#${number}</button> `);
  return html`<template id="step-${step.number}" data-source="${source}">
    <h2>#${step.number} ${step.kind}: ${step.results}</h2>
    <p>${formatTime(step.milliseconds)} for ${formatBytes(step.bytes)}: ${ratesOf(step)}</p>
    ${step.reason && html`<p>Stored because ${step.reason}.</p>`}
    ${inputs.length > 0 ? html`<p>Reads ${inputs}</p>` : ""}
    <ul>${step.calls.map((call) => html`<li>${formatOrigin(call)}</li>`)}</ul></template>`;
}

export function renderPage(
  { name, programs }: Subject,
  program: Listing,
  measurements: Map<Step, Measurement>,
): string {
  const { plan } = program.instance.executable;
  const slowest = [...measurements.values()].reduce((most, { milliseconds }) => Math.max(most, milliseconds), 1e-9);
  const steps = describeSteps(plan).map((step): Measured => {
    const measurement = measurements.get(step.step) ?? NOT_RUN;
    return { ...step, ...measurement, heat: measurement.milliseconds / slowest };
  });
  // Repeated layers share their kernels, and so the page holds each source once.
  const sources = new Map<string, number>();
  const details = steps.map((step) => {
    const source = launchesOf(step.step.action)
      .map(({ device, kernel }) => warmedBackendOf(device).sourceOf(kernel))
      .join("\n\n");
    return detailsOf(step, source ? memoized(sources, source, () => sources.size) : undefined);
  });
  const backends = unique(plan.buffers.map(({ device }) => device)).map((device) => warmedBackendOf(device).describe());

  return html`<!doctype html>
<html lang="en"><meta charset="utf-8"><title>${name} · fulmen</title><style>${STYLE}</style>
<header><h1>${name}</h1><span><b>${formatTime(totalOf(steps))}</b>, step by step, on ${backends.join(" and ")}: ${tally(steps)}</span>
  <nav><button data-zoom="0.7" title="Zoom out">−</button> <button data-zoom="1.43" title="Zoom in">+</button>
    <button data-tab="kernels" class="chosen">Kernels</button> <button data-tab="passes">Passes</button></nav></header>
<main id="kernels">
  <section><h2>Slowest lines</h2><table>${slowestLines(steps)}</table>
    <h2>Steps, slowest first</h2><table>${steps.toSorted((a, b) => b.milliseconds - a.milliseconds).map(rowOf)}</table></section>
  <div id="graph">${drawGraph(steps)}</div><aside></aside></main>
<main id="passes" hidden><h2>Compiles</h2><ul>${programs.log.entries.map((entry) => html`<li>${describeCompilation(entry)}</li>`)}</ul>
  <h2>Passes</h2>${showPasses([...program.traces, plan.trace])}</main>
${details}${[...sources].map(([source, number]) => html`<template id="source-${number}"><pre>${source}</pre></template>`)}
<script>${SCRIPT}</script></html>
`.text;
}

// Draws the speedups in docs/performance.md's tables.
//
//   node bench/chart.js

import { readFileSync, writeFileSync } from "node:fs";

const [LABELS, PANEL, GAP, ROW, TOP] = [150, 320, 44, 22, 52];
const TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64];

const page = readFileSync(new URL("../docs/performance.md", import.meta.url), "utf8");

/** The rows of the table under a heading, each with its cells by column. */
function tableUnder(heading) {
  const [table] = page.slice(page.indexOf(`## ${heading}\n`)).match(/(^\|.*\n)+/m);
  const [columns, , ...rows] = table
    .trim()
    .split("\n")
    .map((line) => line.split("|").map((cell) => cell.replace(/[`*]/g, "").trim()));
  return rows.map((cells) => Object.fromEntries(columns.map((column, i) => [column, cells[i]])));
}

const text = (x, y, anchor, content) => `<text x="${x}" y="${y}" text-anchor="${anchor}">${content}</text>`;
const line = (x, from, to, color) => `<path d="M${x} ${from}V${to}" stroke="${color}"/>`;

function panel(heading, left) {
  const rows = tableUnder(heading);
  const xOf = (ratio) => Math.round(left + (PANEL * Math.log(ratio / TICKS[0])) / Math.log(TICKS.at(-1) / TICKS[0]));
  const grid = TICKS.flatMap((tick) => [
    line(xOf(tick), TOP - 4, TOP + rows.length * ROW, tick === 1 ? "#888" : "#e5e5e5"),
    text(xOf(tick), TOP - 10, "middle", `${tick}×`),
  ]);
  const bars = rows.map(
    ({ speedup }, i) =>
      `<path d="M${xOf(1)} ${TOP + (i + 0.5) * ROW}H${xOf(speedup)}" stroke="#2563eb" stroke-width="${ROW - 8}"/>`,
  );
  return [text(left + PANEL / 2, 18, "middle", `${heading}: speedup over the best peer`), ...grid, ...bars];
}

const names = tableUnder("CPU").map(({ workload }, i) => text(LABELS - 14, TOP + i * ROW + 15, "end", workload));
const [width, height] = [LABELS + 2 * (PANEL + GAP), TOP + names.length * ROW + 10];
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13">`,
  "<title>Speedups over the best peer</title>",
  `<rect width="${width}" height="${height}" fill="#fff"/>`,
  ...names,
  ...panel("CPU", LABELS),
  ...panel("GPU", LABELS + PANEL + GAP),
  "</svg>\n",
];
writeFileSync(new URL("../docs/speedups.svg", import.meta.url), svg.join("\n"));

/** Draws the two throughputs as bars. */

import type { Figures } from "./workloads.ts";

const PANELS = {
  throughput_per_s: "Three pure steps, runs a second",
  effects_per_s: "Three HTTP calls, runs a second",
};
const [LABEL, BAR, PANEL, ROW] = [140, 220, 290, 24];

export function chart(results: Map<string, Figures>): string {
  const y = (row: number): number => 48 + row * ROW;
  const parts = [...results.keys()].map((name, row) => `<text x="12" y="${y(row)}">${name}</text>`);
  for (const [index, [metric, title]] of Object.entries(PANELS).entries()) {
    const [x, most] = [
      LABEL + index * PANEL,
      Math.max(...[...results.values()].map((figures) => figures[metric] ?? 0)),
    ];
    parts.push(`<text x="${x}" y="22" font-weight="bold">${title}</text>`);
    for (const [row, [name, { [metric]: value = 0 }]] of [...results].entries()) {
      const [width, fill] = [Math.ceil((BAR * value) / most), name.startsWith("stepwell") ? "#1f6feb" : "#8c959f"];
      parts.push(`<rect x="${x}" y="${y(row) - 13}" width="${width}" height="17" fill="${fill}"/>`);
      parts.push(`<text x="${x + width + 6}" y="${y(row)}">${Math.round(value).toLocaleString("en")}</text>`);
    }
  }
  const size = `width="${LABEL + 2 * PANEL}" height="${y(results.size) - 8}"`;
  const head = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">`;
  return [head, "<title>Runs a second, by system</title>", `<rect ${size} fill="white"/>`, ...parts, "</svg>\n"].join(
    "\n",
  );
}

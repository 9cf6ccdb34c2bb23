/** A chart over time, drawn by uPlot. It is given no text of a user's. */

import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";

const HEIGHT_PX = 190;

export interface Series {
  label: string;
  /** The name of a colour in `styles/base.css`. */
  colour: string;
  /** On which side of a period's middle its bar stands. Without it, the series is a line. */
  side?: -1 | 1;
  values: (number | null)[];
}

interface Props {
  label: string;
  /** When each period starts. */
  starts: number[];
  periodMs: number;
  series: Series[];
  /** The steps that the vertical axis may take. */
  steps: number[];
  format(value: number): string;
  nameOf(start: number): string;
  onChoose(start: number): void;
}

/** A canvas cannot use a CSS variable, so the colour is resolved at each draw, in the scheme of that moment. */
function colourOf(name: string): () => string {
  return () => {
    const probe = document.head.appendChild(document.createElement("meta"));
    probe.style.color = `var(--${name})`;
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color;
  };
}

function optionsOf({ periodMs, series, steps, format, nameOf }: Props, width: number): uPlot.Options {
  const axis = { stroke: colourOf("quiet"), ticks: { show: false }, grid: { stroke: colourOf("line"), width: 1 } };
  const tickAt = (time: number): string => {
    const date = new Date(time);
    const isMidnight = date.getHours() + date.getMinutes() === 0;
    return date.toLocaleString("en-GB", isMidnight ? { day: "numeric", month: "short" } : { timeStyle: "short" });
  };
  const drawn = ({ label, colour, side }: Series): uPlot.Series => ({
    label,
    stroke: colourOf(colour),
    value: (_, value) => (value === null ? "–" : format(value)),
    ...(side
      ? {
          fill: colourOf(colour),
          width: 0,
          points: { show: false },
          paths: uPlot.paths.bars?.({ size: [0.4], align: side }),
        }
      : { width: 2, points: { show: true, size: 5, fill: colourOf(colour) } }),
  });
  return {
    width,
    height: HEIGHT_PX,
    ms: 1,
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { range: (_, first, last) => [first - periodMs / 2, last + periodMs / 2] },
      y: { range: (_plot, _least, most) => [0, 1.1 * (most || 1)] },
    },
    axes: [
      { ...axis, size: 28, space: 64, grid: { show: false }, values: (_, times) => times.map(tickAt) },
      { ...axis, size: 60, incrs: steps, values: (_, values) => values.map(format) },
    ],
    series: [{ label: "Period", value: (_, time) => (time ? nameOf(time - periodMs / 2) : "–") }, ...series.map(drawn)],
  };
}

export function Chart(props: Props): VNode {
  const { label, starts, periodMs, series, onChoose } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const data: uPlot.AlignedData = [starts.map((start) => start + periodMs / 2), ...series.map(({ values }) => values)];
  useLayoutEffect(() => {
    const element = box.current as HTMLElement;
    const chart = new uPlot(optionsOf(props, element.clientWidth), data, element);
    plot.current = chart;
    chart.over.addEventListener("click", ({ offsetX }) => {
      onChoose((chart.data[0][chart.posToIdx(offsetX)] ?? 0) - periodMs / 2);
    });
    const sizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT_PX }));
    sizes.observe(element);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => chart.redraw();
    return () => {
      scheme.onchange = null;
      sizes.disconnect();
      chart.destroy();
    };
  }, []);
  useLayoutEffect(() => plot.current?.setData(data), [JSON.stringify(data)]);
  return <div class="chart" ref={box} role="img" aria-label={label} />;
}

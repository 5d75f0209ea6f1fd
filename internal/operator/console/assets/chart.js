// A chart over time, in SVG. It is drawn in a 100 by 100 box that stretches, so its labels are HTML.

import { h } from "./dom.js";
import { clock } from "./format.js";
import { draw } from "./state.js";

// roundUp returns the next value that halves into a round label.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= n);
}

// runs splits a line where it has no value.
function runs(dots) {
  const all = [[]];
  for (const dot of dots) dot.y === undefined ? all.push([]) : all.at(-1).push(dot);
  return all.filter((run) => run.length);
}

const path = (run) => run.map(({ x, y }, i) => `${i ? "L" : "M"}${x.toFixed(2)} ${y.toFixed(2)}`).join("") + "h0";

// chart returns a view of an activity and its window in seconds. Each series has a label, a tone, its
// value at a point, its summary of the whole window, and maybe a link to those rows. Series are lines, or with `stacked` bars.
export function chart({ title, unit, series, format, stacked, least, zeroIsData, nothing }) {
  let pointed = null; // the place of the pointer or the arrow keys, from 0 to 100

  const point = (place) => {
    pointed = place;
    draw();
  };

  return (activity, seconds) => {
    const end = Date.parse(activity.to);
    const place = (ms) => 100 - (end - ms) / (10 * seconds);
    const columns = activity.points.map((at) => {
      const [left, width] = [place(Date.parse(at.time)), (100 * at.seconds) / seconds];
      return { at, left, width, x: left + width / 2, values: series.map(({ value }) => value(at)) };
    });
    const highest = Math.max(0, ...columns.map(({ values }) => (stacked ? values.reduce((a, b) => a + b) : Math.max(...values.map((v) => v ?? 0)))));
    const top = roundUp(Math.max(highest, least));
    const y = (value) => (value === undefined ? undefined : 100 - (100 * value) / top);
    const shown = pointed !== null && columns.find(({ left, width }) => pointed >= left && pointed <= left + width);
    const blank = !columns.some(({ values }) => values.some((v) => (zeroIsData ? v !== undefined : v > 0)));

    const bars = () => columns.map(({ left, width, values }) => {
      let below = 0;
      return values.map((value, i) => value > 0 &&
        h("rect", { class: series[i].tone, x: left + width * 0.12, width: width * 0.76, y: y((below += value)), height: (100 * value) / top }));
    });
    const lines = () => series.map(({ tone, filled }, i) => runs(columns.map(({ x, values }) => ({ x, y: y(values[i]) }))).map((run) => [
      filled && h("path", { class: "area " + tone, d: `${path(run)}V100H${run[0].x}z` }),
      h("path", { class: `line ${tone} ${run.length === 1 ? "dot" : ""}`, d: path(run) }),
    ]));
    const step = { ArrowLeft: -100 / 60, ArrowRight: 100 / 60 };

    return h("section", { class: "card chart" },
      h("header", null, h("h2", null, title), h("span", { class: "muted" }, shown ? clock(shown.at.time) : unit)),
      h("ul", { class: "legend" }, series.map(({ label, tone, summary, link }, i) => {
        const value = shown ? shown.values[i] : summary(activity);
        const url = !shown && value > 0 && link?.(activity);
        return h("li", { class: tone }, h(url ? "a" : "div", { href: url }, h("span", null, label), h("strong", null, value === undefined ? "–" : format(value))));
      })),
      h("div", { class: "plot" },
        h("div", { class: "y", "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", null, value ? format(value) : 0))),
        h("svg", {
          viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", tabindex: 0,
          "aria-label": `${title}, ${unit}. The arrow keys move through time.`,
          onpointermove: (event) => {
            const box = event.currentTarget.getBoundingClientRect();
            point((100 * (event.clientX - box.left)) / box.width);
          },
          onpointerleave: () => point(null),
          onblur: () => point(null),
          onkeydown: (event) => step[event.key] && point(Math.max(0.5, Math.min(99.5, (pointed ?? 101) + step[event.key]))),
        },
        h("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
        h("g", null, !blank && (stacked ? bars() : lines())),
        shown && h("path", { class: "cursor", d: `M${shown.x} 0V100` })),
        blank && h("p", { class: "blank muted" }, nothing),
        h("div", { class: "x", "aria-hidden": "true" }, [1, 0.5, 0].map((back) => h("span", null, clock(end - back * seconds * 1000))))));
  };
}

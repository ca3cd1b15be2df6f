// Draws the charts that charts.py describes. Text goes in as text nodes, never as markup.

function fill(node, attributes, children) {
  for (const [name, text] of Object.entries(attributes)) node.setAttribute(name, text);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function drawChart(section, chart, view) {
  const priced = (panel) =>
    panel.series
      .map((line) => ({ ...line, points: line.points.map(([x, y]) => ({ x, y: value(y, view), style: y.style })) }))
      .filter((line) => line.points[0].y !== null);
  const panels = chart.panels.map((panel) => ({ ...panel, series: priced(panel) })).filter((panel) => panel.series.length);
  const firsts = panels.flatMap((panel) => panel.series.map((line) => line.points[0]));
  const longest = Math.max(...firsts.map(({ y, style }) => (style === "share" ? Math.max(y, 1) : y)));
  const figures = panels.map(({ title, subtitle, series }) => {
    const drawn = chart.x_label ? lines(chart, series) : bars(chart, series, longest);
    return html("figure", {}, html("h3", {}, title, html("small", {}, subtitle)), html("div", {}, ...drawn));
  });
  section.querySelector(".panels").replaceChildren(...figures);
  section.hidden = !figures.length;
}

function bars(chart, series, longest) {
  const length = (line) => line.points[0].y;
  return sortedBy(series, (line) => chart.order * length(line)).map((line) => {
    const style = `width: calc((100% - 90px) * ${length(line) / longest}); background-color: ${line.colour}`;
    const bar = html("i", { class: line.invalid ? "hatched" : "", style });
    const figure = html("b", {}, styled(length(line), line.points[0].style));
    return html("div", { class: "bar" }, line.label, html("div", {}, bar, figure));
  });
}

// From zero to a round number that is not below `top`, in at most five steps.
function roundTicks(top, smallestStep = 0) {
  const power = 10 ** Math.floor(Math.log10(top / 5));
  const step = Math.max(smallestStep, power * [1, 2, 5, 10].find((factor) => factor * power >= top / 5));
  return Array.from({ length: Math.ceil(top / step) + 1 }, (_, index) => index * step);
}

function doublingTicks(xs) {
  const [low, high] = [Math.floor(Math.log2(Math.min(...xs))), Math.ceil(Math.log2(Math.max(...xs)))];
  return Array.from({ length: Math.max(2, high - low + 1) }, (_, index) => 2 ** (low + index));
}

function marker({ marker: [sides, rotation], colour, searched }, x, y, ...children) {
  const radius = sides > 5 ? 4 : 5.5;
  const corners = Array.from({ length: sides }, (_, index) => {
    const angle = (index / sides + rotation / 360) * 2 * Math.PI;
    return [x - radius * Math.sin(angle), y - radius * Math.cos(angle)];
  });
  const [inside, stroke, width] = searched ? ["transparent", colour, 1.2] : [colour, "#fff", 0.6];
  return svg("polygon", { points: corners.join(" "), fill: inside, stroke, "stroke-width": width }, ...children);
}

const PLOT = { left: 58, right: 346, top: 10, bottom: 190 };
const short = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 4, notation: number < 1e6 ? "standard" : "compact" });
const plotText = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);

// An empty plot with its axes, and the functions that place a point in it.
function axes({ title, x_label, x_doubles }, xTicks, yTicks, currency, { left, right, top, bottom } = PLOT) {
  const warp = x_doubles ? Math.log2 : Number;
  const px = (x) => left + ((right - left) * (warp(x) - warp(xTicks[0]))) / (warp(xTicks.at(-1)) - warp(xTicks[0]));
  const py = (y) => bottom - ((bottom - top) * y) / yTicks.at(-1);
  const plot = svg(
    "svg",
    { viewBox: `0 0 360 ${bottom + 40}`, role: "img", "aria-label": title },
    ...yTicks.map((y) => svg("line", { x1: left, x2: right, y1: py(y), y2: py(y), stroke: "#dde2e9" })),
    ...yTicks.map((y) => plotText(left - 8, py(y) + 4, "end", currency + short(y))),
    ...xTicks.map((x) => plotText(px(x), bottom + 16, "middle", short(x))),
    plotText((left + right) / 2, bottom + 32, "middle", x_label),
  );
  const path = (points, stroke, dashes, width = 2) => {
    const placed = points.map(({ x, y }) => [px(x), py(y)]).join(" ");
    return svg("polyline", { points: placed, fill: "none", stroke, "stroke-width": width, "stroke-dasharray": dashes });
  };
  return { plot, px, py, path };
}

const legend = (keys) => html("div", { class: "legend" }, ...keys.map(([sign, text]) => html("span", {}, svg("svg", { viewBox: "0 0 12 12" }, sign), text)));

function lines(chart, series) {
  const points = series.flatMap((line) => line.points);
  const xs = points.map((point) => point.x);
  const xTicks = chart.x_doubles ? doublingTicks(xs) : roundTicks(Math.max(...xs), chart.name === "scaling" ? 1 : 0);
  const yTicks = roundTicks(Math.max(...points.map((point) => point.y)));
  const { plot, px, py, path } = axes(chart, xTicks, yTicks, points[0].style === "usd" ? "$" : "");
  for (const line of series) {
    const tip = ({ x, y, style }) => svg("title", {}, `${line.label}: ${styled(y, style)} at ${short(x)}`);
    plot.append(path(line.points, line.colour, line.invalid ? "2 3" : line.searched ? "6 4" : "none"));
    plot.append(...line.points.map((point) => marker(line, px(point.x), py(point.y), tip(point))));
  }
  return [plot, legend(series.map((line) => [marker(line, 6, 7), line.note ? `${line.label}: ${line.note}` : line.label]))];
}

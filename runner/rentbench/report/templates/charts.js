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
  const figures = chart.panels.flatMap((panel) => {
    const series = panel.series
      .map((line) => ({ ...line, points: line.points.map(([x, y]) => ({ x, y: value(y, view), style: y.style })) }))
      .filter((line) => line.points[0].y !== null);
    if (!series.length) return [];
    const heading = html("h3", {}, panel.title, html("small", {}, panel.subtitle));
    return [html("figure", {}, heading, html("div", {}, ...(chart.x_label ? lines : bars)(chart, series)))];
  });
  section.querySelector(".panels").replaceChildren(...figures);
  section.hidden = !figures.length;
}

function bars(chart, series) {
  const length = (line) => line.points[0].y;
  const longest = Math.max(...series.map(length), series[0].points[0].style === "share" ? 1 : 0);
  return series
    .sort((a, b) => chart.order * (length(a) - length(b)))
    .map((line) => {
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

function marker({ marker: [sides, rotation], colour }, x, y, ...children) {
  const radius = sides > 5 ? 4 : 5.5;
  const corners = Array.from({ length: sides }, (_, index) => {
    const angle = (index / sides + rotation / 360) * 2 * Math.PI;
    return [x - radius * Math.sin(angle), y - radius * Math.cos(angle)];
  });
  return svg("polygon", { points: corners.join(" "), fill: colour, stroke: "#fff", "stroke-width": 0.6 }, ...children);
}

function lines(chart, series) {
  const [left, right, top, bottom] = [52, 346, 10, 190];
  const points = series.flatMap((line) => line.points);
  const xs = points.map((point) => point.x);
  const xTicks = chart.x_doubles ? doublingTicks(xs) : roundTicks(Math.max(...xs), 1);
  const yTicks = roundTicks(Math.max(...points.map((point) => point.y)));
  const warp = chart.x_doubles ? Math.log2 : Number;
  const px = (x) => left + ((right - left) * (warp(x) - warp(xTicks[0]))) / (warp(xTicks.at(-1)) - warp(xTicks[0]));
  const py = (y) => bottom - ((bottom - top) * y) / yTicks.at(-1);
  const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);
  const short = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 4 });
  const currency = points[0].style === "usd" ? "$" : "";
  const plot = svg(
    "svg",
    { viewBox: "0 0 360 230", role: "img", "aria-label": chart.title },
    ...yTicks.map((y) => svg("line", { x1: left, x2: right, y1: py(y), y2: py(y), stroke: "#dde2e9" })),
    ...yTicks.map((y) => text(left - 8, py(y) + 4, "end", currency + short(y))),
    ...xTicks.map((x) => text(px(x), bottom + 16, "middle", short(x))),
    text((left + right) / 2, bottom + 32, "middle", chart.x_label),
    ...series.flatMap((line) => [
      svg("polyline", {
        points: line.points.map(({ x, y }) => [px(x), py(y)]).join(" "),
        fill: "none",
        stroke: line.colour,
        "stroke-width": 2,
        "stroke-dasharray": line.invalid ? "2 3" : "none",
      }),
      ...line.points.map(({ x, y, style }) =>
        marker(line, px(x), py(y), svg("title", {}, `${line.label}: ${styled(y, style)} at ${short(x)}`)),
      ),
    ]),
  );
  const keys = series.map((line) => html("span", {}, svg("svg", { viewBox: "0 0 12 12" }, marker(line, 6, 7)), line.label));
  return [plot, html("div", { class: "legend" }, ...keys)];
}

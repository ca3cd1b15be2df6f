// Draws a sizing: its cost against the peak demand, and its machines in each hour.

const MOST_FLEETS = 5;
const MOST_STEPS = 200; // beyond which the steps are too small to see

// A step for each machine, up to the chart's right edge.
function steps(machine, edge) {
  const count = machinesFor(edge, machine.usable);
  if (count > MOST_STEPS) return [{ x: 0, y: machine.usd }, { x: edge, y: fixedUsd(machine, edge) }];
  const step = (index) => [index, index + 1].map((end) => ({ x: Math.min(end * machine.usable, edge), y: (index + 1) * machine.usd }));
  return Array.from({ length: count }, (_, index) => step(index)).flat();
}

const lineSign = ({ colour, dashes }) => svg("line", { x1: 0, x2: 12, y1: 7, y2: 7, stroke: colour, "stroke-width": 3, "stroke-dasharray": dashes });

// The cheapest fixed fleets, those that take over from the first, and the APIs. A dot marks the recommendation.
function drawDemand(figure, sizing) {
  const { demand, winner, bills } = sizing;
  figure.hidden = !winner;
  if (!winner) return;
  const machines = fixedFleets(sizing).map((fleet) => fleet.machine);
  const successors = changes(sizing).flatMap((change) => (change ? [change.to] : []));
  const shown = [...new Set([sizing.fleets[0].machine, ...successors, ...machines])].slice(0, MOST_FLEETS);
  const xTicks = roundTicks(demand ? 2 * demand.peak : 3 * machines[0].usable);
  const edge = xTicks.at(-1);
  const yTicks = roundTicks(Math.min(Math.max(...shown.map((machine) => fixedUsd(machine, edge))), 2.5 * fixedUsd(machines[0], edge)));
  const { plot, px, py, path } = axes({ title: "Monthly cost against demand", x_label: "Peak demand, in requests a second" }, xTicks, yTicks, "$");
  const spare = data.spareColours.filter((colour) => !shown.some((machine) => machine.colour === colour));
  const unused = () => spare.shift() ?? "#000";
  const colourOf = (machine) => (shown.find((other) => other.colour === machine.colour) === machine ? machine.colour : unused());
  const drawn = [
    ...shown.map((machine) => ({ wins: machine === winner.machine, name: machine.name, colour: colourOf(machine), points: steps(machine, edge), dashes: "none" })),
    ...bills.map((bill) => {
      const points = [{ x: 0, y: 0 }, { x: edge, y: edge * apiRate(sizing, bill.api) }];
      return { wins: bill === winner, name: phrase("row_name", ofChoice(sizing, bill)), colour: unused(), points, dashes: "4 3" };
    }),
  ];
  const { left, right, top, bottom } = PLOT;
  const frame = { x: left, y: top - 2, width: right - left, height: bottom - top + 2 };
  const paths = sortedBy(drawn, (line) => line.wins).map(({ points, colour, dashes, wins }) => path(points, colour, dashes, wins ? 3 : 1.5));
  plot.append(svg("clipPath", { id: "frame" }, svg("rect", frame)), svg("g", { "clip-path": "url(#frame)" }, ...paths));
  if (demand) {
    const [x, fill] = [px(demand.peak), drawn.find((line) => line.wins).colour];
    const tip = svg("title", {}, `${phrase("row_name", ofChoice(sizing, winner))}: ${money(winner.usd)}`);
    plot.append(svg("line", { x1: x, x2: x, y1: top, y2: bottom, stroke: "#566173", "stroke-dasharray": "1 3" }));
    plot.append(plotText(x, top - 3, "middle", "your peak"), svg("circle", { cx: x, cy: py(winner.usd), r: 4, fill, stroke: "#fff" }, tip));
  }
  figure.querySelector("div").replaceChildren(plot, legend(drawn.map((line) => [lineSign(line), line.name])));
}

// The machines of the cheapest fleet, with a bar for each hour.
function drawDay(figure, { demand, fleets: [fleet] }, figures) {
  figure.hidden = !(fleet && demand?.hours.length);
  if (figure.hidden) return;
  const [title, x_label, ...names] = say("day", figures);
  const xTicks = Array.from({ length: 9 }, (_, index) => (index * demand.hours.length) / 8);
  const flat = { ...PLOT, left: 34, bottom: 86 };
  const { plot, px, py, path } = axes({ title, x_label }, xTicks, roundTicks(fleet.kept + addedAtPeak(fleet), 1), "", flat);
  const bar = (hour, from, to, fill) => svg("rect", { x: px(hour), y: py(to), width: 0.92 * (px(1) - px(0)), height: py(from) - py(to), fill });
  demand.hours.forEach((rate, hour) => {
    const machines = fleet.kept + (fleet.hourly[hour] ?? 0);
    const tip = svg("title", {}, phrase("hour", { hour, rate, machines }));
    plot.append(svg("g", { class: "hour" }, tip, bar(hour, 0, fleet.kept, data.dayColours[0]), bar(hour, fleet.kept, machines, data.dayColours[1])));
  });
  plot.append(path(demand.hours.flatMap((rate, hour) => [hour, hour + 1].map((x) => ({ x, y: needed(fleet, rate) }))), "#000", "none", 1));
  const keys = [...data.dayColours, "#000"].map((colour, index) => [lineSign({ colour, dashes: "none" }), names[index]]);
  figure.querySelector("h4").textContent = title;
  figure.querySelector("div").replaceChildren(plot, legend(keys.filter((_, index) => [fleet.kept, fleet.hourly.length, true][index])));
}

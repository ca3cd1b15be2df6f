// The cheapest token at any prices and objective. These functions match those of cell.py, rankings.py and answers.py.
// A cell is a list of points, each of which has what an entry there has. An objective is a list of [name, limit].

const latency = (point, name) => point.latencies[name] ?? Infinity;
const meets = (point, objective) => point.keptUp && objective.every(([name, limit]) => latency(point, name) <= limit);
const excess = (point, objective) => Math.max(0, ...objective.map(([name, limit]) => latency(point, name) / limit));
const noiseOf = (entry) => entry.margin ?? data.unknownMargin;

function within(ranking, objective) {
  const [entries, nearest] = [[], []];
  for (const points of ranking.cells.filter((points) => points.length)) {
    const best = least(points.filter((point) => meets(point, objective)), (point) => -point.tokS);
    const kept = points.filter((point) => point.keptUp);
    const byLoad = sortedBy(kept.length ? kept : points, (point) => point.load ?? 0);
    if (best) entries.push(best);
    else nearest.push(least(byLoad, (point) => excess(point, objective)));
  }
  const needed = objective.length ? `${ranking.needed} within the objective` : ranking.needed;
  return { ...ranking, objective, entries, nearest, needed };
}

function byCost(ranking, view) {
  const costed = ranking.entries.map((entry) => ({ ...entry, usd: value(entry.cost, view) }));
  return sortedBy(costed.filter((entry) => entry.usd !== null), (entry) => entry.usd);
}

function rivals([first, ...rest]) {
  const isBest = (entry) => entry.kind !== first.kind && entry === rest.find((other) => other.kind === entry.kind);
  return sortedBy(rest.filter(isBest), (entry) => entry.gpu === first.gpu);
}

function tooClose(a, b) {
  return a.run !== b.run && Math.abs(a.usd - b.usd) <= Math.hypot(a.usd * noiseOf(a), b.usd * noiseOf(b));
}

function unranked(ranking, view) {
  const reasons = {
    "no price": ranking.entries.filter((entry) => !view.prices.get(entry.tariff)),
    "no run within the objective": ranking.nearest.filter((entry) => entry.keptUp),
    "no run that kept up": ranking.nearest.filter((entry) => !entry.keptUp),
  };
  const said = Object.entries(reasons)
    .filter(([, entries]) => entries.length)
    .map(([reason, entries]) => `Not ranked, with ${reason}: ${listing(entries.map((entry) => entry.label))}.`);
  return [...said, ...ranking.noResult];
}

function cheapest(ranking, view) {
  const ranked = byCost(ranking, view);
  if (!ranked.length) {
    const detail = [`No GPU has both a price and ${ranking.needed}.`, ...unranked(ranking, view)].join(" ");
    return { name: "No answer", detail, trust: "", run: "" };
  }
  const [first, others] = [ranked[0], rivals(ranked)];
  const level = others.filter((other) => tooClose(first, other));
  const said = [`${styled(first.usd, "usd")} per million ${data.basisNames[view.basis]} tokens, ${first.conditions}.`];
  if (level.length) {
    const gap = styled(Math.max(...level.map((other) => Math.abs(other.usd / first.usd - 1))), "share");
    const isSingle = [first, ...level].some((entry) => entry.margin === null);
    const noise = isSingle ? "single runs can differ by that much" : "that is within their noise";
    said.push(`Too close to call: they are ${gap} apart, and ${noise}.`);
  } else if (others.length) {
    said.push(`Next is ${others[0].name}, at ${styled(others[0].usd / first.usd, "ratio")} the cost.`);
  }
  return {
    name: [first, ...level].map((entry) => entry.name).join(" or "),
    detail: [...said, ...unranked(ranking, view)].join(" "),
    trust: [first, ...(level.length ? level : others.slice(0, 1))].map((entry) => entry.trust).join("\n"),
    run: first.run,
  };
}

function tiePrice(ranking, ranked, entry, view) {
  const hours = (other) => other.cost[view.basis];
  const leanest = least(ranking.entries.filter((other) => other.tariff === entry.offers[0]), hours);
  const rival = ranked.find((other) => !other.offers.includes(entry.tariff));
  return entry === leanest && rival ? rival.usd / hours(entry) : null;
}

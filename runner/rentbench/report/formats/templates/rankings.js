// A ranking at any prices and objective. These functions match those of cell.py and rankings.py.
// A cell is a list of points, each of which has what an entry there has. An objective is a list of [name, limit].

const latency = (point, name) => point.latencies[name] ?? Infinity;
const meets = (point, objective) => point.kept_up && objective.every(([name, limit]) => latency(point, name) <= limit);
const excess = (point, objective) => Math.max(0, ...objective.map(([name, limit]) => latency(point, name) / limit));

function within(ranking, objective) {
  const [entries, nearest] = [[], []];
  for (const points of ranking.cells.filter((points) => points.length)) {
    const best = least(points.filter((point) => meets(point, objective)), (point) => -point.tok_s);
    const kept = points.filter((point) => point.kept_up);
    const byLoad = sortedBy(kept.length ? kept : points, (point) => point.load ?? 0);
    if (best) entries.push(best);
    else nearest.push(least(byLoad, (point) => excess(point, objective)));
  }
  return { ...ranking, objective, entries, nearest };
}

function byCost(ranking, view) {
  const costed = ranking.entries.map((entry) => ({ ...entry, usd: value(entry.cost, view) }));
  return sortedBy(costed.filter((entry) => entry.usd !== null), (entry) => entry.usd);
}

function tiePrices(ranking, ranked, view) {
  const paidHours = (entry) => (entry.cost[view.basis] * entry.paid) / entry.gpus;
  const ties = new Map();
  for (const entries of grouped(ranking.entries.filter((entry) => entry.offers.length === 1), (entry) => entry.offers[0])) {
    const leanest = least(entries, paidHours);
    const rival = ranked.find((other) => !other.offers.includes(leanest.offers[0]));
    if (rival) ties.set(leanest, rival.usd / paidHours(leanest));
  }
  return ties;
}

// Machines and dollars a month. These functions match those of sizing.py. A fleet is an entry with a price.

const machinesFor = (fleet, demand) => Math.max(1, Math.ceil(demand / fleet.usable - data.slack));
const fleetUsd = (fleet, demand) => machinesFor(fleet, demand) * fleet.machineUsd;
const reachOf = (fleet, usd) => (Math.ceil(usd / fleet.machineUsd - data.slack) - 1) * fleet.usable;
const fleetsByCost = (fleets, demand) => sortedBy(fleets, (fleet) => Math.floor(fleetUsd(fleet, demand) * 1e6 + 0.5));
const spareOf = (fleet, { peak }) => Math.max(0, 1 - peak / (machinesFor(fleet, peak) * fleet.requestsS));

function size(ranking, view) {
  const demand = view.demand ?? ranking.demand;
  const machines = ranking.entries.map((entry) => ({
    ...entry,
    usable: entry.requestsS * (1 - view.headroom),
    machineUsd: view.prices.get(entry.tariff) * entry.gpus * data.hours,
  }));
  const priced = sortedBy(machines.filter((fleet) => fleet.machineUsd), (fleet) => fleet.machineUsd / fleet.usable);
  const unpriced = machines.filter((fleet) => !fleet.machineUsd);
  return { ranking, view, demand, unpriced, fleets: demand ? fleetsByCost(priced, demand.peak) : priced };
}

function apiRate({ ranking: { tokens } }, api) {
  return (data.hours * 3600 * (tokens[0] * api.inputUsd + tokens[1] * api.outputUsd)) / 1e6;
}
const apiUsd = (sizing, api) => (sizing.demand ? sizing.demand.average * apiRate(sizing, api) : null);
const apiRateAtPeak = (sizing, api) => apiRate(sizing, api) * (sizing.demand ? sizing.demand.average / sizing.demand.peak : 1);

function usdPerMtok({ ranking: { tokens }, demand }, usd) {
  return usd / ((demand.average * (data.hours * 3600) * (tokens[0] + tokens[1])) / 1e6);
}

function breakEven(sizing, api) {
  const paying = sizing.fleets
    .map((fleet) => [fleet.machineUsd / apiRateAtPeak(sizing, api), fleet.usable])
    .filter(([needed, usable]) => needed < usable);
  if (!paying.length) return null;
  const lasting = paying.map(([needed, usable]) => needed * (Math.ceil(usable / (usable - needed) - data.slack) - 1 || 1));
  return { first: Math.min(...paying.map(([needed]) => needed)), lasting: Math.min(...lasting) };
}

function changes({ demand, fleets: [winner, ...others] }) {
  if (!demand || !others.length) return [null, null];
  const undercut = (machines) => {
    const reach = Math.max(...others.map((other) => reachOf(other, machines * winner.machineUsd)));
    return reach > (machines - 1 + data.slack) * winner.usable ? Math.min(reach, machines * winner.usable) : 0;
  };
  const count = machinesFor(winner, demand.peak);
  const fewer = Array.from({ length: Math.min(count, data.farthest) }, (_, step) => count - step).find(undercut);
  const more = Array.from({ length: data.farthest }, (_, step) => count + 1 + step).find(undercut);
  const change = (at, past) => ({ demand: at, to: fleetsByCost(others, at + past)[0] });
  const justPast = 10 * data.slack * Math.max(...others.map((other) => other.usable));
  return [fewer ? change(undercut(fewer), 0) : null, more ? change((more - 1) * winner.usable, justPast) : null];
}

function couldUndercut({ demand: { peak }, fleets: [winner] }, rival) {
  const noise = 1 + Math.hypot(noiseOf(winner), noiseOf(rival));
  const reverses = fleetUsd(rival, peak / noise) < fleetUsd(winner, peak) || fleetUsd(rival, peak) < fleetUsd(winner, peak * noise);
  return rival.run !== winner.run && reverses;
}

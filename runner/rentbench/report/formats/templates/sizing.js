// Every choice in order of cost, and how certain that is. These functions match those of sizing.py.
// A choice is a fleet, or a bill, which has an `api`.

const SECONDS_PER_MONTH = data.hours * 3600;
const isCommitted = (machine) => machine.owned || machine.reserved;
const cheapestOffers = (machines) => grouped(machines, (machine) => machine.run).map((offers) => least(offers, (machine) => machine.usd));
const requestUsd = ({ tokens }, api) => (tokens[0] * api.input_usd + tokens[1] * api.output_usd) / 1e6;

function size(ranking, view, demand = view.demand ?? ranking.demand) {
  const isReplayed = Boolean(demand) && ranking.isReplay && !view.demand;
  const headroom = isReplayed ? 0 : view.headroom;
  const machines = ranking.entries
    .filter((entry) => view.prices.get(entry.tariff))
    .map((entry) => ({
      ...entry,
      usable: entry.requests_s * (1 - headroom),
      usd: view.prices.get(entry.tariff) * entry.gpus * data.hours,
      usdPerMtok: value(entry.cost, view),
    }));
  const unordered = machines.map((machine) => fleetOf(demand ? "fixed" : "one", machine, demand));
  const fleets = inOrder([...unordered, ...(demand?.hours.length ? following(machines, demand) : [])], ranking.objective);
  const requests = demand ? demand.average * SECONDS_PER_MONTH : 1e6 / (view.basis === "output" ? ranking.tokens[1] : sum(ranking.tokens));
  const bills = view.apis.map((api) => ({ api, usd: requests * requestUsd(ranking, api) }));
  const choices = sortedBy([...fleets, ...bills], (choice) => rounded(choice.usd));
  return { ranking, view, demand, isReplayed, headroom, machines, fleets, bills, choices, winner: fleets.length ? choices[0] : null };
}

function following(machines, demand) {
  const scaled = machines.filter((machine) => !isCommitted(machine)).map((machine) => fleetOf("scaled", machine, demand));
  const extras = cheapestOffers(machines.filter((machine) => machine["on-demand"]));
  const mix = (base) => cheapestMix(base, extras.filter((extra) => extra.served === base.served), demand) ?? [];
  return [...scaled.filter((fleet) => Math.min(...fleet.hourly) < addedAtPeak(fleet)), ...cheapestOffers(machines.filter(isCommitted)).flatMap(mix)];
}

// Each sort keeps the order of those before it, so the last key counts most.
function inOrder(fleets, objective) {
  const keys = [
    ({ machine }) => machine.borrowed,
    ({ machine }) => machine.usd / machine.usable,
    ({ machine }) => excess(machine, objective.length ? objective : [[data.usualLatency, 1]]),
    ({ machine }) => Boolean(machine.spot),
    ({ machine }) => machine.idle,
    ({ usd }) => rounded(usd),
  ];
  return keys.reduce(sortedBy, fleets);
}

const purchaseOf = (choice) => (choice.api ? choice : choice.entries.map((entry) => entry.purchase).join());
const evidenceOf = (choice) => (choice.api ? choice : [...new Set(choice.entries.map((entry) => entry.run))].sort().join());

function runnerUp({ winner, choices }) {
  const other = (key) => choices.find((choice) => key(choice) !== key(winner));
  return winner && (other(purchaseOf) ?? other(evidenceOf) ?? null);
}

function closeTo(sizing) {
  const firsts = sizing.winner ? grouped(sizing.choices, evidenceOf).map(([first]) => first) : [];
  return firsts.filter((rival) => rival !== sizing.winner && isClose(sizing, sizing.winner, rival));
}

function isClose(sizing, winner, rival) {
  if (winner.api && rival.api) return false;
  if (winner.api || rival.api) return rival.usd <= winner.usd * (1 + data.unknownMargin) || rangeOf(sizing, rival)[0] <= rangeOf(sizing, winner)[1];
  if (winner.machine.kind === rival.machine.kind || sizing.isReplayed) return false;
  const noise = 1 + Math.hypot(marginOf(winner), marginOf(rival));
  return rounded(usdAt(rival, noise)) < rounded(winner.usd) || rounded(rival.usd) < rounded(usdAt(winner, 1 / noise));
}

function rangeOf({ isReplayed }, choice) {
  return choice.api || isReplayed ? [choice.usd, choice.usd] : [1, -1].map((sign) => usdAt(choice, 1 + sign * marginOf(choice)));
}

const isAtMost = (fleet) => fleet.kept + addedAtPeak(fleet) !== 1 && fleet.entries.some((entry) => entry.is_understated);
const isAtLeast = ({ ranking }, fleet) => ranking.objective.length > 0 && !fleet.entries.every((entry) => entry.at_rate);
const usdPerMtok = ({ ranking, demand }, usd) => demand && usd / ((demand.average * SECONDS_PER_MONTH * sum(ranking.tokens)) / 1e6);

// An API's dollars a month for each request a second at the peak.
const apiRate = ({ ranking, demand }, api) => SECONDS_PER_MONTH * requestUsd(ranking, api) * (demand ? demand.average / demand.peak : 1);

function breakEven(sizing, api) {
  const paying = sizing.machines.map((machine) => [machine.usd / apiRate(sizing, api), machine.usable]).filter(([from, usable]) => from < usable);
  if (!paying.length) return [null, null];
  const lasting = paying.map(([from, usable]) => from * Math.max(1, Math.ceil(usable / (usable - from) - data.slack) - 1));
  return [Math.min(...paying.map(([from]) => from)), Math.min(...lasting)];
}

const fixedFleets = ({ fleets }) => fleets.filter((fleet) => !fleet.hourly.length);

function changes(sizing) {
  const [first, ...rest] = fixedFleets(sizing).map((fleet) => fleet.machine);
  if (!sizing.demand || !rest.length) return [null, null];
  const [others, count] = [cheapestOffers(rest), machinesFor(sizing.demand.peak, first.usable)];
  const undercut = (machines) => {
    const reach = Math.max(...others.map((other) => reachOf(other, machines * first.usd)));
    return reach > (machines - 1 + data.slack) * first.usable ? Math.min(reach, machines * first.usable) : 0;
  };
  const change = (demand, past) => ({ demand, to: least(others, (other) => rounded(fixedUsd(other, demand + past))) });
  const fewer = Array.from({ length: Math.min(count, data.farthest) }, (_, step) => count - step).find(undercut);
  const more = Array.from({ length: data.farthest }, (_, step) => count + 1 + step).find(undercut);
  const justPast = 10 * data.slack * Math.max(...others.map((other) => other.usable));
  return [fewer ? change(undercut(fewer), 0) : null, more ? change((more - 1) * first.usable, justPast) : null];
}

// A sizing as the figures that the sentences have blanks for. These functions match those of figures.py.

function ofSizing(sizing) {
  const { winner, fleets, choices, demand } = sizing;
  const [next, close, fleet] = [runnerUp(sizing), closeTo(sizing).slice(0, data.mostClose), fleets[0]];
  const lasting = winner && choices.find((choice) => !choice.machine?.spot);
  const kinds = demand?.hours.length ? grouped(fleets, (one) => one.kind).map(([first]) => first) : [];
  const named = [winner, next, ...close];
  const one = (choice) => (choice ? ofChoice(sizing, choice) : null);
  return {
    ...ofNeeds(sizing),
    winner: one(winner),
    next: one(next),
    close: close.map(one),
    also_close: close.filter((choice) => choice !== next).map(one),
    fleet: one(fleet),
    rival: one(winner?.api ? fleet : next),
    lasting: named.includes(lasting) ? null : one(lasting),
    other_kinds: kinds.filter((kind) => !named.includes(kind)).map(one),
    apis: sizing.bills.map((bill) => ({ ...ofApi(sizing, bill, kinds), is_named: [...named, lasting].includes(bill) })),
    api_matters: [winner, ...close].some((choice) => choice?.api),
    prices: ofPrices(sizing, entriesOf([...named, fleet])),
    sources: ofSources(sizing),
    ...ofRuns(entriesOf(winner?.machine ? [winner, ...close, next] : close)),
    ...ofUnranked(sizing),
  };
}

function ofNeeds({ ranking, view, demand, isReplayed, headroom }) {
  return {
    ...ranking.facts,
    demand: demand && {
      ...demand,
      share: demand.average / demand.peak,
      varies: amount(demand.average) !== amount(demand.peak),
      hours: demand.hours.length,
      replayed: isReplayed,
      traced: !(view.demand || isReplayed),
    },
    headroom: headroom * 100,
    objective: ranking.objective.map(([name, ms]) => ({ latency: latencyTitle(name), ms })),
    latencies: shownLatencies(ranking.objective).map((name) => ({ latency: latencyTitle(name) })),
    basis: data.basisNames[view.basis],
    input_tokens: ranking.tokens[0],
    output_tokens: ranking.tokens[1],
    assumed_noise: data.unknownMargin,
  };
}

function ofRuns(judged) {
  const found = judged.flatMap((entry) => entry.findings.map((finding) => ({ ...finding, label: entry.measured_on })));
  const alike = grouped(found, (finding) => [finding.meaning, finding.invalid].join());
  return {
    judged,
    measured: grouped(judged, (entry) => entry.run).map(([first]) => first),
    single: judged.some((entry) => entry.margin === null),
    imported: judged.some((entry) => entry.imported),
    warnings: alike.map((same) => ({ ...same[0], labels: [...new Set(same.map((one) => one.label))] })),
  };
}

function ofChoice(sizing, choice) {
  const { usd, api, machine, extra, hourly, entries } = choice;
  const [low, high] = rangeOf(sizing, choice);
  const costs = { usd, year: 12 * usd, per_mtok: usdPerMtok(sizing, usd), low, high: Number.isFinite(high) ? high : null, is_exact: low === high };
  costs.ratio = sizing.choices[0].usd ? usd / sizing.choices[0].usd : null;
  if (api) return { ...costs, api: true, ...api, ...ofWaits(sizing, []) };
  return {
    ...costs,
    ...ofWaits(sizing, entries),
    [choice.kind]: true,
    machine,
    extra,
    is_twin: extra?.run === machine.run,
    verdict: least(entries, (entry) => -data.verdicts.indexOf(entry.verdict)).verdict,
    machine_usd: machine.usd,
    kept: choice.kept,
    fewest: hourly.length && Math.min(...hourly),
    added: addedAtPeak(choice),
    spare: sizing.isReplayed ? null : spareOf(choice),
    at_most: isAtMost(choice),
    at_least: isAtLeast(sizing, choice),
    batch: entries.some((entry) => entry.batch),
    lacks_capacity: entries.some((entry) => entry.lacks_capacity),
  };
}

function ofCostless(sizing, machine, isRanked) {
  const waits = ofWaits(sizing, [machine]);
  const kept = sizing.demand && isRanked ? machinesFor(sizing.demand.peak, machine.requests_s * (1 - sizing.headroom)) : null;
  return { ...waits, machine, kept, verdict: machine.verdict, unranked: !isRanked, unreported: waits.waits.length > waits.known_waits.length };
}

function ofChanges(sizing) {
  const [below, above] = changes(sizing).map((change) => change && { demand: change.demand, to: change.to.name });
  const [first, second] = fixedFleets(sizing);
  const isUnchanged = sizing.demand && second && !(below || above) && first.kept <= data.farthest;
  return { below, above, unchanged_to: isUnchanged ? (first.kept + data.farthest) * first.machine.usable : null };
}

const entriesOf = (choices) => [...new Set(choices.flatMap((choice) => choice?.entries ?? []))];

function ofWaits({ ranking }, entries) {
  const slowest = (name) => least(entries.filter((entry) => name in entry.latencies), (entry) => -entry.latencies[name]);
  const waits = shownLatencies(ranking.objective).map((name) => ({ latency: latencyTitle(name), ms: slowest(name)?.latencies[name] ?? null }));
  return { waits, known_waits: waits.filter(({ ms }) => ms !== null) };
}

function ofApi(sizing, bill, kinds) {
  const [first, lasting] = breakEven(sizing, bill.api);
  return {
    ...ofChoice(sizing, bill),
    first,
    always: amount(lasting) === amount(first) ? null : lasting,
    against: bill.usd ? kinds.map((fleet) => ({ [fleet.kind]: true, on_spot: fleet.machine.spot, ratio: fleet.usd / bill.usd })) : [],
  };
}

function ofPrices({ view }, entries) {
  return [...new Set(entries.flatMap((entry) => entry.offers))].map((offer) => ({ offer: data.offers[offer].title, usd: view.prices.get(offer) }));
}

// A price that the reader has typed is the reader's own.
const isAsWritten = (offer, view) => view.prices.get(offer) === data.offers[offer].usd;

function ofSources({ ranking, view }) {
  const offers = ranking.offers.filter((offer) => data.offers[offer].source && isAsWritten(offer, view)).map((offer) => data.offers[offer]);
  return grouped(offers, (offer) => offer.source).map((own) => ({ source: own[0].source, offers: own.map((offer) => offer.title) }));
}

const unpricedIn = ({ ranking, view }) => ranking.entries.filter((entry) => !view.prices.get(entry.tariff));

function ofUnranked(sizing) {
  const nearest = (keptUp) => sizing.ranking.nearest.filter((entry) => entry.kept_up === keptUp).map((entry) => entry.label);
  return { unpriced: unpricedIn(sizing).map((entry) => entry.label), too_slow: nearest(true), behind: nearest(false) };
}

// The machines in each hour, and their cost. These functions match those of fleets.py.
// A machine is an entry with its `usable` requests a second, its `usd` for a month and its `usdPerMtok`.

const machinesFor = (demand, usable, fewest = 1) => Math.max(fewest, Math.ceil(demand / usable - data.slack));
const fixedUsd = (machine, demand) => machinesFor(demand, machine.usable) * machine.usd;
const reachOf = (machine, usd) => (Math.ceil(usd / machine.usd - data.slack) - 1) * machine.usable;
const rounded = (usd) => Number(usd.toPrecision(10));
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// The mean number of machines that are paid for. The first hour follows the last.
const paid = (hourly) => sum(hourly.map((count, hour) => count + data.startHours * Math.max(0, count - hourly.at(hour - 1)))) / hourly.length;

function fleetOf(kind, machine, demand, extra = null, base = 0) {
  const kept = kind === "fixed" ? machinesFor(demand.peak, machine.usable) : base;
  const rented = extra ?? machine;
  const follows = kind === "scaled" || kind === "mixed";
  const hourly = follows ? demand.hours.map((rate) => machinesFor(rate - base * machine.usable, rented.usable, base ? 0 : 1)) : [];
  const usd = demand ? kept * machine.usd + (follows ? paid(hourly) * rented.usd : 0) : machine.usdPerMtok;
  return { kind, machine, demand, extra, base, kept, hourly, usd, entries: extra ? [machine, extra] : [machine] };
}

const addedAtPeak = (fleet) => Math.max(0, ...fleet.hourly);
const marginOf = (fleet) => Math.max(...fleet.entries.map((entry) => entry.margin ?? data.unknownMargin));

function usdAt({ kind, machine, demand, extra, base }, speed) {
  const faster = (one) => one && { ...one, usable: one.usable * speed, usdPerMtok: one.usdPerMtok / speed };
  return speed <= 0 ? Infinity : fleetOf(kind, faster(machine), demand, faster(extra), base).usd;
}

function spareOf(fleet) {
  const capacity = fleet.kept * fleet.machine.requests_s + addedAtPeak(fleet) * fleet.entries.at(-1).requests_s;
  return fleet.demand && Math.max(0, 1 - fleet.demand.peak / capacity);
}

function needed({ machine, extra, base }, demand) {
  return !extra || demand <= base * machine.usable ? demand / machine.usable : base + (demand - base * machine.usable) / extra.usable;
}

function cheapestMix(base, extras, demand) {
  const alone = machinesFor(demand.peak, base.usable);
  const step = Math.ceil(alone / data.mostBases);
  const sizes = Array.from({ length: Math.ceil((alone - 1) / step) }, (_, index) => 1 + index * step);
  const fleets = extras.flatMap((extra) => sizes.map((size) => fleetOf("mixed", base, demand, extra, size)));
  return least(fleets, (fleet) => rounded(fleet.usd));
}

// The reader's choices: reading them from the fields, and keeping them in the address and in a saved copy.

const fields = (name) => all("[name]:is(input, select)").filter((field) => field.name === name);
const field = (name) => fields(name)[0];

// A field's number, or null. `check` gives the reason against a number, and `effect` what follows from a refusal.
function read(input, check, effect, unit) {
  const { number, problem } = readNumber(input.value, unit);
  const reason = problem || (number !== null && check(number)) || "";
  input.setAttribute("aria-invalid", Boolean(reason));
  input.closest("label").querySelector(".problem").textContent = reason && `${reason} ${effect}`;
  return reason ? null : number;
}

const aboveZero = (number) => number <= 0 && "Give a number above zero.";
const isRate = (rate) => (rate < data.leastDemand || rate > data.mostDemand) && "Give a number above zero, up to a billion.";

function readDemand() {
  const peak = read(field("demand"), isRate, "It is left out.");
  const underPeak = (rate) => (peak === null ? "Give the peak too." : rate > peak && "This is above the peak.");
  const average = read(field("average"), (rate) => isRate(rate) || underPeak(rate), "It is left out.");
  return peak && { peak, average: average ?? peak };
}

function readHeadroom() {
  const isShare = (percent) => percent > 0 && percent < 1 && !field("headroom").value.includes("%");
  const check = (percent) => (percent >= 100 ? "Give less than 100." : isShare(percent) && "Give percent, such as 20 or 0.5%.");
  const percent = read(field("headroom"), check, `${data.usualHeadroom * 100}% is used.`, "%");
  return percent === null ? data.usualHeadroom : percent / 100;
}

function readObjective() {
  const limits = fields("limit").map((input, row) => [fields("latency")[row].value, read(input, aboveZero, "It is left out.", "ms")]);
  const given = limits.filter(([, limit]) => limit);
  return [...new Set(given.map(([name]) => name))].map((name) => least(given.filter(([own]) => own === name), ([, limit]) => limit));
}

function readApis() {
  return fields("api").flatMap((name, row) => {
    const inputs = [fields("api_input")[row], fields("api_output")[row]];
    const [inputUsd, outputUsd] = inputs.map((input) => read(input, () => false, "The API is left out."));
    const isWhole = inputUsd !== null && outputUsd !== null && inputUsd + outputUsd > 0;
    const isBegun = inputs.some((input) => input.value.trim()) && inputs.every((input) => input.ariaInvalid === "false");
    name.closest("label").querySelector(".problem").textContent = isBegun && !isWhole ? "Give both prices, not both zero." : "";
    return isWhole ? [{ name: name.value.trim() || `number ${row + 1}`, inputUsd, outputUsd }] : [];
  });
}

function readView() {
  const price = (input) => read(input, aboveZero, `${input.dataset.title} is not ranked.`);
  const view = { prices: new Map(all("[data-offer]").map((input) => [input.dataset.offer, price(input)])), basis: field("basis").value };
  for (const [key, { offers, shares }] of Object.entries(data.tariffs)) {
    const parts = offers.map((offer, index) => view.prices.get(offer) * shares[index]);
    view.prices.set(key, parts.every(Boolean) ? parts.reduce((sum, part) => sum + part) : null);
  }
  if (!data.sizings.length) return view;
  return { ...view, demand: readDemand(), headroom: readHeadroom(), objective: readObjective(), apis: readApis() };
}

// A list of limits or APIs always ends with one empty row, in which to add another.
function fitRows(list, filled) {
  const blank = list.querySelector("template").content.firstElementChild;
  const rows = () => all(":scope > .row", list);
  if (filled !== undefined) {
    for (const row of rows()) row.remove();
    list.append(...Array.from({ length: filled }, () => blank.cloneNode(true)));
  } else if (!rows().length || all("input", rows().at(-1)).some((input) => input.value)) {
    list.append(blank.cloneNode(true));
  }
}

function currentChoices() {
  const choices = new URLSearchParams();
  const isEmptyRow = (row) => row && all("input", row).every((input) => !input.value);
  for (const input of all("[name]:is(input, select)")) {
    if (!isEmptyRow(input.closest(".row"))) choices.append(input.name, input.value);
  }
  return choices;
}

function applyChoices(choices) {
  for (const list of all("[data-rows]")) {
    if (choices.has(list.dataset.rows)) fitRows(list, choices.getAll(list.dataset.rows).length);
  }
  for (const name of new Set(choices.keys())) {
    fields(name).forEach((input, row) => {
      const text = choices.getAll(name)[row] ?? "";
      if (!input.options || [...input.options].some((option) => option.value === text)) input.value = text;
    });
  }
}

// Only what differs from the written report, so that a link does not undo the prices of a newer one.
function changedChoices(written) {
  const [now, changed] = [currentChoices(), new URLSearchParams()];
  const differs = (name) => JSON.stringify(now.getAll(name)) !== JSON.stringify(written.getAll(name));
  const rows = all("[data-rows] template").map((template) => all("[name]", template.content).map((input) => input.name));
  for (const name of new Set([...now.keys(), ...written.keys()])) {
    if ((rows.find((names) => names.includes(name)) ?? [name]).some(differs)) {
      for (const text of now.has(name) ? now.getAll(name) : [""]) changed.append(name, text);
    }
  }
  return changed;
}

function saveCopy() {
  const copy = new Blob(["<!doctype html>\n", document.documentElement.outerHTML], { type: "text/html" });
  html("a", { href: URL.createObjectURL(copy), download: "report.html" }).click();
}

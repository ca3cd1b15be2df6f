// Reads the reader's needs and prices from the fields.

const fields = (name) => [...document.getElementsByName(name)];
const field = (name) => fields(name)[0];

// Each group of fields has room for one message, so that nothing moves. That of the field in use comes first.
function refuse(input, message) {
  const place = input.closest("fieldset").querySelector(".problem");
  input.setAttribute("aria-invalid", true);
  if (!place.textContent || input === document.activeElement) place.textContent = message;
}

// A field's number, or null. `check` gives the reason against a number, and `effect` what follows from a refusal.
function read(input, check, effect, unit) {
  const { number, problem } = readNumber(input.value, unit);
  const reason = problem || (number !== null && check(number));
  if (reason) refuse(input, `${reason} ${effect}`);
  return reason ? null : number;
}

const LEFT_OUT = "It is left out.";
const aboveZero = (number) => number <= 0 && "Give a number above zero.";
const isRate = (rate) => (rate < data.leastDemand || rate > data.mostDemand) && "Give a number above zero, up to a billion.";

function readDemand() {
  const peak = read(field("demand"), isRate, LEFT_OUT);
  const underPeak = (rate) => (peak === null ? "Give the peak too." : rate > peak && "This is above the peak.");
  const average = read(field("average"), (rate) => isRate(rate) || underPeak(rate), LEFT_OUT);
  const hours = readHours(peak);
  if (hours) return { peak: Math.max(...hours), average: sum(hours) / hours.length, hours };
  return peak && { peak, average: average ?? peak, hours: [] };
}

// A browser turns the line breaks of a pasted column into spaces.
function readHours(peak) {
  const text = field("hours").value.trim().replace(/[;,]$/, "");
  if (!text) return null;
  const separator = [/;/, /\t/, /(?<=\d) +(?=\d)/].find((mark) => mark.test(text)) ?? ",";
  const rates = text.split(separator).map((part) => readNumber(part).number);
  const reason =
    (rates.includes(null) && "These are not all numbers.") ||
    (!data.hourCounts.includes(rates.length) && `Give ${data.hourCounts.join(" or ")} numbers, not ${rates.length}.`) ||
    isRate(Math.max(...rates)) ||
    (peak !== null && "Clear the peak to use the hours.");
  if (reason) refuse(field("hours"), `${reason} The hours are left out.`);
  return reason ? null : rates;
}

function readHeadroom() {
  const isShare = (percent) => percent > 0 && percent < 1 && !field("headroom").value.includes("%");
  const check = (percent) => (percent >= 100 ? "Give less than 100." : isShare(percent) && "Give percent, such as 20 or 0.5%.");
  const percent = read(field("headroom"), check, `${data.usualHeadroom * 100}% is used.`, "%");
  return percent === null ? data.usualHeadroom : percent / 100;
}

function readObjective() {
  const limits = fields("limit").map((input, row) => [fields("latency")[row].value, read(input, aboveZero, LEFT_OUT, "ms")]);
  return grouped(limits.filter(([, limit]) => limit), ([name]) => name).map((same) => least(same, ([, limit]) => limit));
}

function readApis() {
  return fields("api").flatMap((name, row) => {
    const inputs = [fields("api_input")[row], fields("api_output")[row]];
    const [input_usd, output_usd] = inputs.map((input) => read(input, () => false, "The API is left out."));
    const isWhole = input_usd !== null && output_usd !== null && input_usd + output_usd > 0;
    const isBegun = inputs.some((input) => input.value.trim()) && inputs.every((input) => !input.ariaInvalid);
    if (isBegun && !isWhole) refuse(inputs.find((input) => !input.value.trim()) ?? inputs[0], "Give both prices, not both zero.");
    return isWhole ? [{ name: name.value.trim() || `number ${row + 1}`, input_usd, output_usd }] : [];
  });
}

function readView() {
  for (const place of all(".problem")) place.textContent = "";
  for (const input of all("[aria-invalid]")) input.removeAttribute("aria-invalid");
  const price = (input) => read(input, aboveZero, `${data.offers[input.dataset.offer].title} is not ranked.`);
  const prices = new Map(all("[data-offer]").map((input) => [input.dataset.offer, price(input)]));
  for (const [key, { offers, shares }] of Object.entries(data.tariffs)) {
    const parts = offers.map((offer, index) => prices.get(offer) * shares[index]);
    prices.set(key, parts.every(Boolean) ? sum(parts) : null);
  }
  return { prices, basis: field("basis").value, demand: readDemand(), headroom: readHeadroom(), objective: readObjective(), apis: readApis() };
}

// Amounts as amounts.py writes them, and numbers as a reader types them.

const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const least = (items, key) => items.reduce((best, item) => (best && key(best) <= key(item) ? best : item), null);
const sortedBy = (items, key) => [...items].sort((a, b) => key(a) - key(b) || 0);

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) groups.set(key(item), [...(groups.get(key(item)) ?? []), item]);
  return [...groups.values()];
}

function value(figure, { prices, basis }) {
  const [times, over] = [figure.times, figure.over].map((offer) => (offer === null ? 1 : prices.get(offer)));
  return times && over ? (figure[basis] * times) / over : null;
}

const fixed = (number, digits) => number.toFixed(digits).replace(/^\d+/, (whole) => Number(whole).toLocaleString("en-US"));

function styled(number, style) {
  if (number === null) return data.noFigure;
  if (style === "usd") return "$" + fixed(number, number >= 10 || !number ? 2 : Math.max(4, 2 - Math.floor(Math.log10(number))));
  return { tok_s: fixed(number, 2), ratio: fixed(number, 2) + "×", share: fixed(number * 100, 0) + "%" }[style];
}

function amount(number, significant = 4) {
  if (!number) return number === null ? data.noFigure : "0";
  const text = fixed(number, Math.max(0, significant - 1 - Math.floor(Math.log10(number))));
  return text.includes(".") ? text.replace(/\.?0*$/, "") : text;
}

const money = (usd) => "$" + fixed(usd, usd >= 1000 ? 0 : 2);
const unitPrice = (usd) => "$" + amount(usd).replace(/(?:\.(\d*))?$/, (_, decimals = "") => "." + decimals.padEnd(2, "0"));
const wait = (ms) => (ms >= 1000 ? `${amount(ms / 1000, 3)} s` : `${amount(ms, 3)} ms`);
const latencyTitle = (name) => data.latencies[name] ?? name;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const shownLatencies = (objective) => (objective.length ? objective.map(([name]) => name) : [data.usualLatency]);

function listing(names) {
  const isLong = names.length > data.mostListed + 1;
  const [others, last] = isLong ? [names.slice(0, data.mostListed), `${fixed(names.length - data.mostListed, 0)} more`] : [names.slice(0, -1), names.at(-1)];
  return others.length ? `${others.join(", ")} and ${last}` : last;
}

// Reads 2.68, $2.68 and 2,68, with or without the field's own unit after it. Whatever could be two numbers is refused.
function readNumber(typed, unit = "") {
  const text = typed.replace(new RegExp(`^\\s*\\$?\\s*|\\s*(${unit})?\\s*$`, "g"), "");
  if (!typed.trim()) return { number: null, problem: "" };
  if (/^[1-9]\d{0,2},\d{3}$/.test(text)) {
    return { number: null, problem: `Write ${text.replace(",", "")} or ${Number(text.replace(",", "."))}.` };
  }
  if (!/^(\d{1,10}[.,]?\d{0,16}|[.,]\d{1,16})(e-\d\d?)?$/.test(text) || /^\d{11}/.test(text)) {
    return { number: null, problem: "This is not one number." };
  }
  return { number: Number(text.replace(",", ".")), problem: "" };
}

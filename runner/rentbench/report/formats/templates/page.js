// Shows the page again for the reader's choices.

function showRunLink(link, run) {
  link.hidden = !run;
  link.href = `#${run}`;
}

function showQuestion(question, card, table, view) {
  const ranking = within(data.rankings[question.ranking], question.objective);
  const answers = { cheapest: cheapest(ranking, view), fastest: question.fastest[view.basis] };
  for (const [kind, answer] of Object.entries(answers)) {
    card.querySelector(`.${kind} b`).textContent = answer.name;
    card.querySelector(`.${kind} p`).textContent = answer.detail;
    showRunLink(card.querySelector(`.${kind} a`), answer.run);
  }
  card.querySelector(".trust p").textContent = answers.cheapest.trust;
  const [ranked, row] = [byCost(ranking, view), (entry) => table.querySelector(`[data-cell="${entry.cell}"]`)];
  for (const entry of ranking.entries) {
    row(entry).querySelector(".tie").textContent = styled(tiePrice(ranking, ranked, entry, view), "usd");
  }
  table.prepend(...ranking.entries.map(row));
  table.prepend(...ranked.map(row));
}

function showSizingTable({ columns, rows }) {
  document.getElementById("choices").hidden = !rows.length;
  const kind = (text, column) => (column === columns.length - 1 ? `prose ${text.split(":")[0]}` : column ? "n" : "");
  const line = ({ texts, run }) =>
    html("tr", {}, ...texts.map((text, column) => html("td", { class: kind(text, column) }, run && !column ? html("a", { href: `#${run}` }, text) : text)));
  const heading = html("tr", {}, ...columns.map((text, column) => html("th", { class: kind("", column) }, text)));
  document.querySelector("#sizing table").replaceChildren(html("thead", {}, heading), html("tbody", {}, ...rows.map(line)));
  const named = new Set(rows.flatMap(({ texts }) => texts.at(-1).split(/[:,] /)));
  const legend = Object.keys(data.meanings).filter((name) => named.has(name)).sort();
  document.querySelector("#sizing .meanings").textContent = legend.map((name) => `${name}: ${data.meanings[name]}.`).join(" ");
}

const chosenSizing = () => data.sizings[field("model").selectedIndex];

function showAdvice(view) {
  const sizing = size(within(data.rankings[chosenSizing().ranking], view.objective), view);
  const [said, part] = [advise(sizing), (name) => document.querySelector(`#advice .${name}`)];
  part("subject").textContent = sizing.ranking.heading;
  part("title").textContent = said.title;
  part("reasons").replaceChildren(...said.reasons.map((reason) => html("p", {}, reason)));
  part("invitation").hidden = Boolean(sizing.demand);
  for (const name of ["assumptions", "trust"]) {
    part(name).hidden = !said[name];
    part(`${name} p`).textContent = said[name];
  }
  showRunLink(part("trust a"), said.run);
  field("demand").placeholder = sizing.ranking.demand ? amount(sizing.ranking.demand.peak) : "";
  field("average").placeholder = sizing.demand ? amount(sizing.demand.average) : "the peak";
  showSizingTable(sizingTable(sizing));
  drawDemand(document.getElementById("demand-chart"), sizing);
}

// Each model comes with its study's objective, unless the reader has set another.
let shownSizing;
function followModel() {
  const [before, now] = [shownSizing.objective, chosenSizing().objective];
  if (JSON.stringify(readObjective()) !== JSON.stringify(before)) return;
  const limits = now.flatMap(([name, limit]) => [["latency", name], ["limit", limit]]);
  applyChoices(new URLSearchParams(limits.length ? limits : { limit: "" }));
}

function refresh() {
  for (const list of all("[data-rows]")) fitRows(list);
  const view = readView();
  for (const label of all(".basis")) label.textContent = data.basisNames[view.basis];
  for (const note of all("[data-about]")) {
    const name = `price:${note.dataset.about}`;
    note.hidden = view.prices.get(note.dataset.about) !== readNumber(written.get(name) ?? "").number;
  }
  for (const cell of all("[data-figure]")) {
    const figure = JSON.parse(cell.dataset.figure);
    cell.textContent = styled(value(figure, view), figure.style);
  }
  if (data.sizings.length) {
    shownSizing = chosenSizing();
    showAdvice(view);
  }
  const [cards, tables] = [all(".answer"), all(".ranking tbody")];
  data.questions.forEach((question, index) => showQuestion(question, cards[index], tables[index], view));
  all(".chart").forEach((section, index) => drawChart(section, data.charts[index], view));
  document.body.dataset.choices = changedChoices(written);
}

function openRun(id) {
  const run = document.getElementById(id);
  if (!run) return;
  run.open = true;
  run.scrollIntoView({ block: "center" });
}

// A saved copy has its choices in the body, with those that it was written with. The address goes before them.
document.body.dataset.written ??= currentChoices();
const written = new URLSearchParams(document.body.dataset.written);
function restore() {
  const linked = location.hash.includes("=") ? location.hash.slice(1) : document.body.dataset.choices;
  for (const list of all("[data-rows]")) fitRows(list, 0);
  for (const choices of [written, new URLSearchParams(linked)]) applyChoices(choices);
  refresh();
  openRun(location.hash.slice(1));
}

document.addEventListener("input", (event) => {
  if (event.target.name === "model") followModel();
  refresh();
  history.replaceState(null, "", `#${document.body.dataset.choices}`);
});
document.addEventListener("click", (event) => {
  if (event.target.id === "save") saveCopy();
  if (!event.target.matches("a[href^='#run-']")) return;
  event.preventDefault(); // the address keeps the choices
  openRun(event.target.hash.slice(1));
});
addEventListener("hashchange", restore);
restore();

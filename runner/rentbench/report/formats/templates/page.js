// Shows the page again for the reader's choices.

const runLink = (run, text) => html("a", { "data-run": run }, text);

function showRanking(question, block, view) {
  const ranking = within(data.rankings[question.ranking], question.objective);
  const figures = ofSizing(size(ranking, { ...view, demand: null, apis: [] }, null));
  block.querySelector(".leaders").textContent = [...say("title", figures), ...say("ranking", figures), question.fastest[view.basis]].join(" ").trim();
  const rows = new Map(all("[data-cell]", block).map((row) => [Number(row.dataset.cell), row]));
  const [ranked, row] = [byCost(ranking, view), (entry) => rows.get(entry.cell)];
  const ties = tiePrices(ranking, ranked, view);
  for (const entry of ranking.entries) row(entry).querySelector(".tie").textContent = styled(ties.get(entry) ?? null, "usd");
  block.querySelector("tbody").prepend(...ranking.entries.map(row));
  block.querySelector("tbody").prepend(...ranked.map(row));
}

function showChoices(sizing, figures) {
  const [needs, columns] = [ofNeeds(sizing), say("columns", figures)];
  const choices = [
    ...sizing.choices.map((choice) => ofChoice(sizing, choice)),
    ...unpricedIn(sizing).map((entry) => ofCostless(sizing, entry, true)),
    ...sizing.ranking.nearest.map((entry) => ofCostless(sizing, entry, false)),
  ];
  const kind = (text, column) => (column === columns.length - 1 ? text : column ? "n" : "prose");
  const line = (choice) => {
    const content = (text, column) => (choice.machine && !column ? runLink(choice.machine.run, text) : text);
    return html("tr", {}, ...say("row", { ...needs, ...choice }).map((text, column) => html("td", { class: kind(text, column) }, content(text, column))));
  };
  const heading = html("tr", {}, ...columns.map((text, column) => html("th", { class: kind("", column) }, text)));
  document.getElementById("choices").hidden = !choices.length;
  document.querySelector("#sizing table").replaceChildren(html("thead", {}, heading), html("tbody", {}, ...choices.map(line)));
  document.getElementById("changes").textContent = say("changes", { ...figures, ...ofChanges(sizing) }).join(" ");
  drawDemand(document.getElementById("demand-chart"), sizing);
}

function showDecision(sizing) {
  const figures = ofSizing(sizing);
  document.querySelector("#advice .subject").textContent = sizing.ranking.heading;
  for (const place of all("[data-part]")) {
    const sentences = place.closest(".qualification") && !sizing.winner ? [] : say(place.dataset.part, figures);
    place.replaceChildren(...sentences.flatMap((sentence) => [html("span", {}, sentence), " "]));
    (place.closest(".list") ?? place).hidden = !sentences.length;
  }
  document.querySelector("#advice .links").replaceChildren(...say("links", figures).map((text, index) => runLink(figures.measured[index].run, text)));
  document.querySelector("#advice .invitation").hidden = Boolean(sizing.demand);
  document.querySelector("#glance").textContent = say("title", figures).join(" ");
  field("demand").placeholder = sizing.demand ? amount(sizing.demand.peak) : "";
  field("average").placeholder = sizing.demand ? amount(sizing.demand.average) : "the peak";
  drawDay(document.getElementById("day-chart"), sizing, figures);
  showChoices(sizing, figures);
}

const chosenModel = () => data.sizings[field("model").selectedIndex];
const isOwnObjective = (objective, model) => JSON.stringify(objective) === JSON.stringify(model.objective);

// Each model has its study's objective, unless the reader has set another.
function showModels(view) {
  const objectiveOf = (model) => (isOwnObjective(view.objective, chosenModel()) ? model.objective : view.objective);
  const sizings = data.sizings.map((model) => size(within(data.rankings[model.ranking], objectiveOf(model)), view));
  all("#models td:last-child").forEach((cell, index) => (cell.textContent = say("title", ofSizing(sizings[index])).join(" ")));
  showDecision(sizings[field("model").selectedIndex]);
}

let shownModel;
function followModel() {
  if (!isOwnObjective(readObjective(), shownModel)) return;
  const limits = chosenModel().objective.flatMap(([name, limit]) => [["latency", name], ["limit", limit]]);
  applyChoices(new URLSearchParams(limits.length ? limits : { limit: "" }));
}

function refresh() {
  const view = readView();
  for (const label of all(".basis")) label.textContent = data.basisNames[view.basis];
  for (const note of all("[data-about]")) note.hidden = !isAsWritten(note.dataset.about, view);
  for (const cell of all("[data-figure]")) {
    const figure = JSON.parse(cell.dataset.figure);
    cell.textContent = styled(value(figure, view), figure.style);
  }
  shownModel = chosenModel();
  showModels(view);
  all(".ranking").forEach((block, index) => showRanking(data.questions[index], block, view));
  all(".chart").forEach((section, index) => drawChart(section, data.charts[index], view));
  const changed = changedChoices(inFile);
  for (const link of all("a[data-run]")) link.href = addressOf(changed, link.dataset.run);
}

// A saved copy has its own choices in the body. Those of the address go before them.
const inFile = new URLSearchParams(document.body.dataset.choices ?? currentChoices());
function restore(linked) {
  for (const choices of [new URLSearchParams({ limit: "", api: "" }), inFile, linked]) applyChoices(choices);
  refresh();
}

let departure; // the link by which the reader went to a run
function followAddress() {
  const { choices, run } = readAddress();
  if (String(choices) !== String(changedChoices(inFile))) restore(choices);
  const details = document.getElementById(run);
  if (details) {
    details.open = true;
    details.querySelector("summary").focus({ preventScroll: true });
    details.scrollIntoView();
  } else if (departure?.isConnected) {
    departure.focus();
  }
}

// What is above a field can grow or shrink, so the page scrolls to keep that field in its place.
document.addEventListener("input", ({ target }) => {
  const top = target.getBoundingClientRect().top;
  if (target.name === "model") followModel();
  refresh();
  scrollBy(0, target.getBoundingClientRect().top - top);
  history.replaceState(null, "", addressOf(changedChoices(inFile)));
});
document.addEventListener("click", ({ target }) => {
  if (target.id === "save") saveCopy();
  if (target.matches(".add")) addRow(target.closest("[data-rows]")).querySelector("[name]").focus();
  if (!target.matches("a[data-run]")) return;
  departure = target;
  if (target.hash === location.hash) followAddress();
});
addEventListener("hashchange", followAddress);
restore(readAddress().choices);
followAddress();

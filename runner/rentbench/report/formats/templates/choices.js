// Keeps the reader's choices in the address and in a saved copy.

function addRow(list) {
  const row = list.querySelector("template").content.firstElementChild.cloneNode(true);
  list.querySelector(".rows").append(row);
  return row;
}

function currentChoices() {
  const choices = new URLSearchParams();
  const isEmptyRow = (row) => row && all("input", row).every((input) => !input.value);
  for (const input of all("#needs [name]")) {
    if (!isEmptyRow(input.closest(".row"))) choices.append(input.name, input.value);
  }
  return choices;
}

function applyChoices(choices) {
  for (const list of all("[data-rows]").filter((one) => choices.has(one.dataset.rows))) {
    list.querySelector(".rows").replaceChildren();
    choices.getAll(list.dataset.rows).forEach(() => addRow(list));
  }
  for (const name of new Set(choices.keys())) {
    fields(name).forEach((input, row) => {
      const text = choices.getAll(name)[row] ?? "";
      if (!input.options || [...input.options].some((option) => option.value === text)) input.value = text;
    });
  }
}

// Only what differs from the file, so that a link does not undo the prices of a newer report.
function changedChoices(inFile) {
  const [now, changed] = [currentChoices(), new URLSearchParams()];
  const differs = (name) => JSON.stringify(now.getAll(name)) !== JSON.stringify(inFile.getAll(name));
  const rows = all("[data-rows] template").map((template) => all("[name]", template.content).map((input) => input.name));
  for (const name of new Set([...now.keys(), ...inFile.keys()])) {
    if ((rows.find((names) => names.includes(name)) ?? [name]).some(differs)) {
      for (const text of now.has(name) ? now.getAll(name) : [""]) changed.append(name, text);
    }
  }
  return changed;
}

// An address has the changed choices, and then the id of a run if one is open: #demand=5&run-1f2e.
const addressOf = (choices, run) => `#${[String(choices), run].filter(Boolean).join("&")}`;

function readAddress() {
  const parts = location.hash.slice(1).split("&");
  return { choices: new URLSearchParams(parts.filter((part) => part.includes("=")).join("&")), run: parts.find((part) => /^run-\w+$/.test(part)) };
}

// The present choices become the copy's own, so any later edit differs from them.
function saveCopy() {
  const copy = document.documentElement.cloneNode(true);
  copy.querySelector("body").dataset.choices = currentChoices();
  const file = new Blob(["<!doctype html>\n", copy.outerHTML], { type: "text/html" });
  html("a", { href: URL.createObjectURL(file), download: "report.html" }).click();
}

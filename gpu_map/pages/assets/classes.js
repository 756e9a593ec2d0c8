// The class list: a table that sorts by any column, and from which classes are chosen.

// A column has a title, a value to sort by, and a cell.
function apColumn(key, result) {
  const value = (row) => shownAp(result, row);
  const title = ["AP", whose(result), setting(result, state.iou, state.area)];
  return { key, title, value, cell: (row) => barCell(decimal(value(row)), value(row)) };
}

function changeColumns(b, a) {
  const pair = pairOf(b, a);
  if (pair?.refusal) return [];
  const value = (row) => shownAp(b, row) - shownAp(a, row);
  const ends = (row) => recordAt(pair.ends, row, 2);
  const hasInterval = pair && isHeadline();
  const style = (row) => (hasInterval && claims(pair) ? changeStyle(ends(row)) : undefined);
  const interval = (row) => element("small", {}, intervalText(ends(row)).replace(" to", "\nto"));
  return [
    { key: "change", title: ["Change"], value, cell: (row) => cell(signed(value(row)), style(row)) },
    hasInterval && {
      key: "interval",
      title: ["Interval", pair.level],
      value: (row) => ends(row)[0],
      cell: (row) => cell(interval(row), "interval"),
    },
  ];
}

function curveColumns(result) {
  const curve = (row) => shownCurve(result, row);
  const about = [whose(result), setting(result, curveIou(), state.area)];
  const column = (key, title, value, text) => ({
    key,
    title,
    value,
    cell: (row) => cell(text(value(row), row)),
  });
  const threshold = (_, row) => (curve(row)?.best ? curve(row).thresholdText(curve(row).best) : "n/a");
  return [
    column(
      "objects",
      ["Objects", baseline() && !pairOf(result, baseline())?.ends && whose(result)],
      (row) => curve(row)?.objects ?? NaN,
      count,
    ),
    !baseline() && column("f1", ["Best F1", ...about], (row) => curve(row)?.bestF1 ?? NaN, decimal),
    column("threshold", ["Threshold", ...about], (row) => curve(row)?.best?.threshold ?? NaN, threshold),
  ];
}

const nameRanks = new Map(
  classRows
    .toSorted((a, b) => data.names[a].localeCompare(data.names[b], "en", { numeric: true }))
    .map((row, rank) => [row, rank]),
);

function nameCell(row) {
  const box = element("input", {
    type: "checkbox",
    tabindex: -1,
    "aria-label": data.names[row],
    autocomplete: "off",
  });
  return rowHead(
    element("span", { class: "named" }, box, element("span", { class: "name" }, data.names[row])),
  );
}

function columns() {
  const [b, a] = [state.subject, baseline()];
  return [
    { key: "name", title: ["Class"], value: (row) => nameRanks.get(row), cell: nameCell },
    apColumn("ap", b),
    ...(a ? [apColumn("baseline", a), ...changeColumns(b, a)] : []),
    ...curveColumns(b),
  ].filter(Boolean);
}

const sortingColumn = (shown) => shown.find((column) => column.key === state.order.column) ?? shown[1];

// The classes that pass the filter, in the chosen order. Those without the value come last.
function listedRows() {
  const wanted = state.filter.trim().toLowerCase();
  const rows = classRows.filter((row) => data.names[row].toLowerCase().includes(wanted));
  const { value } = sortingColumn(columns());
  const keys = new Map(rows.map((row) => [row, state.order.sign * value(row)]));
  const lacks = (row) => Number.isNaN(keys.get(row));
  return rows.sort((a, b) => lacks(a) - lacks(b) || keys.get(a) - keys.get(b) || 0);
}

function sortingHead(column, isSorting) {
  const button = element(
    "button",
    { type: "button", id: `sort-${column.key}` },
    columnTitle(...column.title),
  );
  const head = columnHead(button, column.key === "name");
  if (isSorting) head.setAttribute("aria-sort", state.order.sign > 0 ? "ascending" : "descending");
  button.addEventListener("click", () => {
    update({ order: { column: column.key, sign: isSorting ? -state.order.sign : 1 } });
    byId(button.id).focus();
  });
  return head;
}

function showClasses() {
  const { areas } = state.subject;
  const options = (list) => list.map(({ name }) => [name, name]);
  byId("overlap").textContent = state.subject.overlap;
  fillMenu("iou", options(named(areas, state.area).ious), state.iou);
  fillMenu("area", options(areas), state.area);
  byId("filter").value = state.filter;

  const shown = columns();
  const heads = shown.map((column) => sortingHead(column, column === sortingColumn(shown)));
  const line = (row) =>
    element(
      "tr",
      { "data-row": row },
      shown.map((column) => column.cell(row)),
    );
  byId("classes").replaceChildren(table(heads, [POOLED, ...listedRows()].map(line)));
  byId("classes").querySelector("input").tabIndex = 0;

  const pair = baseline() && pairOf(state.subject, baseline());
  byId("classes-note").textContent = lines(
    "Click a class to open it, or tick it to add it. Keys: ↑ ↓, Enter, Space. The threshold is that of the best F1.",
    pair?.ends &&
      isHeadline() &&
      "A change is coloured where its interval excludes 0; among many classes, some do by chance.",
    pair?.ends &&
      !isHeadline() &&
      `Intervals are at ${setting(state.subject, state.subject.headline)} and all sizes only.`,
  );
}

function showTicks() {
  for (const line of byId("classes").querySelectorAll("[data-row]")) {
    const isChosen = state.chosen.has(Number(line.dataset.row));
    line.querySelector("input").checked = isChosen;
    line.classList.toggle("chosen", isChosen);
  }
}

// The list is one stop for the Tab key, however long it is.
function focusLine(line) {
  byId("classes").querySelector('input[tabindex="0"]').tabIndex = -1;
  Object.assign(line.querySelector("input"), { tabIndex: 0 }).focus();
}

function pick(line, alone) {
  const row = Number(line.dataset.row);
  if (alone) state.chosen.clear();
  if (!state.chosen.delete(row)) choose([row]);
  focusLine(line);
  updateChoice();
}

byId("classes").addEventListener("click", ({ target }) => {
  const line = target.closest("[data-row]");
  if (line) pick(line, !target.matches("input"));
});
byId("classes").addEventListener("keydown", (event) => {
  const line = event.target.closest("[data-row]");
  if (!line) return;
  const all = [...line.parentElement.children];
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity }[
    event.key
  ];
  if (step) focusLine(all[Math.min(Math.max(all.indexOf(line) + step, 0), all.length - 1)]);
  if (event.key === "Enter") pick(line, true);
  if (step) event.preventDefault();
});
for (const id of ["iou", "area"])
  byId(id).addEventListener("change", ({ target }) => update({ [id]: target.value }));
byId("filter").addEventListener("input", ({ target }) => {
  state.filter = target.value;
  showClasses();
  showTicks();
});
byId("choose-all").addEventListener("click", () => {
  choose(listedRows());
  updateChoice();
});
byId("choose-none").addEventListener("click", () => {
  state.chosen.clear();
  updateChoice();
});

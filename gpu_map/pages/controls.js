// The explorer's class list and menus. They change `chosen` and `shown` of chart.js, and call its `draw`.

function checkbox(text, onChange) {
  const [label, box, name] = ["label", "input", "span"].map((tag) => document.createElement(tag));
  box.type = "checkbox";
  box.addEventListener("change", () => onChange(box.checked));
  name.className = "name";
  name.textContent = name.title = text;
  label.append(box, name);
  return { label, box };
}

function choose(rows) {
  const taken = new Set(chosen.values());
  let slot = 0;
  for (const row of rows.filter((one) => !chosen.has(one))) {
    while (taken.has(slot)) slot++;
    chosen.set(row, row === POOLED ? -1 : slot++);
  }
}

const lines = data.names.map((name, row) => {
  const line = checkbox(name, (on) => {
    if (on) choose([row]);
    else chosen.delete(row);
    draw();
  });
  line.label.classList.toggle("pooled", row === POOLED);
  line.ap = line.label.appendChild(document.createElement("span"));
  line.ap.className = "ap";
  return line;
});

const apOf = (row) => arraysOf(data.results[0]).ap[data.results[0].curveOfRow[row]] ?? NaN;

// The classes that pass the filter, in the chosen order. Those without an AP come last.
function listedRows() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const rows = classRows.filter((row) => data.names[row].toLowerCase().includes(wanted));
  const sign = { weakest: 1, best: -1 }[byId("order").value];
  const ranks = new Map(rows.map((row) => [row, Number.isNaN(apOf(row)) ? 2 : sign * apOf(row)]));
  return sign ? rows.sort((a, b) => ranks.get(a) - ranks.get(b)) : rows;
}

function list() {
  const fragment = document.createDocumentFragment();
  for (const row of [POOLED, ...listedRows()]) {
    const ap = apOf(row);
    lines[row].box.checked = chosen.has(row);
    lines[row].ap.textContent = figure(ap);
    lines[row].ap.style.setProperty("--share", `${100 * (ap || 0)}%`);
    fragment.append(lines[row].label);
  }
  byId("classes").replaceChildren(fragment);
}

function refresh() {
  list();
  draw();
}

for (const [id, values] of [["iou", data.ious], ["area", data.areas]]) {
  byId(id).append(...values.map((value) => new Option(value, value)));
  byId(id).parentElement.hidden = values.length === 1;
  byId(id).addEventListener("change", refresh);
}
byId("iou").value = data.openingIou;
byId("view").addEventListener("change", draw);
byId("order").addEventListener("change", list);
byId("filter").addEventListener("input", list);
byId("choose-all").addEventListener("click", () => {
  choose(listedRows());
  refresh();
});
byId("choose-none").addEventListener("click", () => {
  chosen.clear();
  refresh();
});
for (const result of data.results.length > 1 ? data.results : []) {
  const { label, box } = checkbox(result.label, (on) => {
    if (on) shown.add(result);
    else shown.delete(result);
    draw();
  });
  box.checked = true;
  byId("results").append(label);
}

choose(classRows.length <= 6 ? listedRows() : [POOLED, ...listedRows().slice(0, 3)]);
refresh();

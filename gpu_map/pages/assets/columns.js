// The columns of the class list. Each has a title, a value to sort by, and a cell.

// Where the list is narrow, these go first.
const SPARE_COLUMNS = ["f1", "threshold", "objects", "baseline", "interval", "best"];

function column(key, title, value, cellOf) {
  return { key, title, value, cell: (row) => cellOf(value(row), row) };
}

const decimalCell = (value) => cell(decimal(value));

function intervalCell(ends) {
  return cell(element("small", {}, intervalText(ends).replace(" to", "\nto")), "interval");
}

function nameColumn() {
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  const sorted = classRows().sort((a, b) => compare(data.names[a], data.names[b]));
  const ranks = new Map(sorted.map((row, rank) => [row, rank]));
  const nameCell = (_, row) => {
    const box = element("input", {
      type: "checkbox",
      id: `tick-${row}`,
      tabindex: -1,
      "aria-label": data.names[row],
      autocomplete: "off",
    });
    const tag = frequencyOf(row) && element("small", { class: "tag" }, frequencyOf(row));
    return rowHead(element("span", { class: "named" }, box, nameText(data.names[row]), tag));
  };
  return column("name", ["Class"], (row) => ranks.get(row), nameCell);
}

// Every step of a run has its headline APs, even one without curves.
function apColumn() {
  const ofStep = data.run && isHeadline();
  const title = ["AP", ofStep ? `step ${state.step}` : whose(state.subject), shownSetting()];
  const value = (row) => (ofStep ? apAtStep(state.step, row) : shownAp(state.subject, row));
  return column("ap", title, value, (ap) => barCell(decimal(ap), ap));
}

function comparisonColumns(b, a) {
  const pair = pairOf(b, a);
  const before = column("baseline", ["AP", whose(a), shownSetting(a)], (row) => shownAp(a, row), decimalCell);
  if (pair.refusal) return [before];
  const ends = (row) => recordAt(pair.ends, row, 2);
  return [
    before,
    column(
      "change",
      ["Change"],
      (row) => shownAp(b, row) - shownAp(a, row),
      (change, row) => cell(signed(change), isHeadline() ? changeStyle(pair, row) : undefined),
    ),
    isHeadline() &&
      column(
        "interval",
        ["Interval", pair.level],
        (row) => ends(row)[0],
        (_, row) => intervalCell(ends(row)),
      ),
  ];
}

// Each class is held against its own best step, which is seldom that of the best mAP.
function runColumns() {
  if (!isHeadline()) return [];
  const { step, falls } = data.run.regressions;
  const fallen = new Set(step === state.step ? falls.map(({ row }) => row) : []);
  const best = (row) => apAtStep(bestStepOf(row), row);
  const aligned = { class: "best-step", style: `--digits: ${String(step).length}ch` };
  const when = (row) => element("small", {}, " at ", element("span", aligned, String(bestStepOf(row))));
  const bestCell = (ap, row) => cell([decimal(ap), !Number.isNaN(ap) && when(row)]);
  return [
    column("best", ["Best AP", "at which step"], best, bestCell),
    column(
      "change",
      ["Change", "from its best"],
      (row) => apAtStep(state.step, row) - best(row),
      (change, row) => cell(change === 0 ? "best" : signed(change), fallen.has(row) ? "worse" : undefined),
    ),
  ];
}

function curveColumns(result) {
  const curve = (row) => shownCurve(result, row);
  const about = [whose(result), setting(result, curveIou(), state.area)];
  const objectsDiffer = !data.run && baseline() && pairOf(result, baseline()).refusal;
  return [
    column(
      "objects",
      ["Objects", objectsDiffer && whose(result)],
      (row) => curve(row)?.objects ?? NaN,
      (objects) => cell(count(objects)),
    ),
    !whose(result) && column("f1", ["Best F1", ...about], (row) => curve(row)?.bestF1 ?? NaN, decimalCell),
    column(
      "threshold",
      ["Threshold", ...about],
      (row) => curve(row)?.best?.threshold ?? NaN,
      (_, row) => thresholdCell(curve(row)?.best ? curve(row).thresholdText(curve(row).best) : "n/a"),
    ),
  ];
}

function columns() {
  const changes = data.run ? runColumns() : baseline() ? comparisonColumns(state.subject, baseline()) : [];
  return [nameColumn(), apColumn(), ...changes, ...curveColumns(state.subject)].filter(Boolean);
}

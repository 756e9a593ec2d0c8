// The threshold controls, and the table under the chart, which is also its legend.

const MOST_READ = 200; // rows

function swatch(result, row) {
  const dashes = result === baseline() ? "3 3" : undefined;
  const line = element("line", {
    x2: 22,
    y1: 3,
    y2: 3,
    stroke: colourOf(row),
    "stroke-width": 3,
    "stroke-dasharray": dashes,
  });
  return element("svg", { width: 22, height: 6, "aria-hidden": true }, line);
}

// Where scores were rounded, a threshold with more digits acts as the next one up, which is then shown.
function aimedThreshold(curve, point) {
  const [{ kind, value }, { digits }] = [state.aim, curve.result];
  if (kind !== "score") return curve.thresholdText(point);
  if (!digits || !Number.isFinite(value)) return String(value);
  const [lead, exponent] = value.toExponential(digits - 1).split("e");
  const nearest = (step) => Number(`${Number(lead.replace(".", "")) + step}e${exponent - digits + 1}`);
  return String(nearest(0) >= value ? nearest(0) : nearest(1));
}

function readoutRow(result, row) {
  const curve = shownCurve(result, row);
  const point = curve && aimedPoint(curve);
  const head = [
    rowHead(element("span", { class: "named" }, swatch(result, row), data.names[row])),
    whose(result) && cell(whose(result), "text"),
    cell(decimal(state.view === "f1" ? curve?.bestF1 : shownAp(result, row))),
  ];
  if (point)
    return [
      ...head,
      ...[aimedThreshold(curve, point), ...[point.precision, point.recall, point.f1].map(decimal)].map(
        (text) => cell(text),
      ),
    ];
  const reason = !curve
    ? "not evaluated here"
    : !curve.objects
      ? "no objects"
      : curve.best
        ? "never that precise"
        : "no true positives";
  return [...head, element("td", { colspan: 4, class: "note" }, reason)];
}

// The slider's ends and step: round numbers that take in the subject's finite scores.
function scoreScale({ scores }) {
  const [low, high] = [Math.min, Math.max].map((end, i) =>
    scores.reduce((sofar, score) => (Number.isFinite(score) ? end(sofar, score) : sofar), i),
  );
  const step = Number(`1e${Math.ceil(Math.log10(high - low)) - 2}`);
  const onStep = (round, value) => Number((round(value / step) * step).toPrecision(12));
  return { min: onStep(Math.floor, low), max: onStep(Math.ceil, high), step };
}

function showAims() {
  const { kind, value } = state.aim;
  const latest = latestPoint();
  Object.assign(byId("score-slider"), (state.subject.scale ??= scoreScale(state.subject)));
  for (const id of ["score", "precision"]) {
    if (id !== kind || document.activeElement !== byId(id)) byId(id).value = id === kind ? value : "";
    byId(`${id}-slider`).value = id === kind ? value : (latest?.[id === "score" ? "threshold" : id] ?? 0.5);
    byId(id).classList.toggle("active", id === kind);
    byId(`${id}-slider`).classList.toggle("idle", id !== kind);
  }
  byId("best").setAttribute("aria-pressed", kind === "best");
  byId("aim-error").textContent = "";
}

function showReadout() {
  showAims();
  const chosen = [...state.chosen.keys()];
  const rows = chosen
    .slice(0, MOST_READ)
    .flatMap((row) => shownResults().map((result) => readoutRow(result, row)));
  const at = setting(state.subject, curveIou(), state.area);
  const heads = [
    "Class",
    whose(state.subject) && "Result",
    state.view === "f1" ? ["Best F1", at] : ["AP", setting(state.subject, state.iou, state.area)],
    ["Score ≥", at],
    "Precision",
    "Recall",
    "F1",
  ];
  byId("readout").replaceChildren(table(heads.filter(Boolean), rows, whose(state.subject) ? 2 : 1));
  const rounded = shownResults().filter(({ digits }) => digits);
  byId("caption").textContent = lines(
    "★ is the best F1, and ○ the threshold asked for. Click a curve to take its threshold; drag to zoom.",
    curveIou() !== state.iou &&
      `AP is the mean over ${setting(state.subject, state.iou)}; ` +
        `curves and thresholds are at ${setting(state.subject, curveIou())}.`,
    chosen.length > MOST_READ &&
      `The table has the first ${MOST_READ} of ${count(chosen.length)} chosen classes.`,
    ...rounded.map(
      ({ label, digits }) =>
        `To keep the page small, thresholds of ${label} have ${counted(digits, "significant digit")}. Their values are exact.`,
    ),
  );
}

const AIMS = {
  score: { accepts: (value) => !Number.isNaN(value), wanted: "The score must be a number, such as 0.5." },
  precision: {
    accepts: (value) => value > 0 && value <= 1,
    wanted: "The precision must be above 0 and at most 1, such as 0.9.",
  },
};

for (const [kind, { accepts, wanted }] of Object.entries(AIMS)) {
  const take = ({ target }) => {
    const text = target.value.trim().replace(",", ".");
    const value = Number(text.endsWith("%") ? `${text.slice(0, -1)}e-2` : text);
    if (!text) updateCurves({ aim: { kind: "best" } });
    else if (accepts(value)) updateCurves({ aim: { kind, value } });
    else byId("aim-error").textContent = `${wanted} The table is as it was.`;
  };
  byId(kind).addEventListener("input", take);
  byId(`${kind}-slider`).addEventListener("input", take);
}
byId("best").addEventListener("click", () => updateCurves({ aim: { kind: "best" } }));

// The top of the page: which results are shown, the verdict, and their values.

const meanAp = (result) => apOf(result, POOLED, result.headline, "all");
const changeStyle = ([low, high]) => (low > 0 ? "better" : high < 0 ? "worse" : undefined);
const intervalText = ([low, high]) => (Number.isNaN(low) ? "n/a" : `${signed(low)} to ${signed(high)}`);

// Too few images give an interval, but no claim.
const claims = (pair) => !pair.outcome.startsWith("Too few");

function verdict(b, a) {
  const [pair, change] = [pairOf(b, a), `${signed(meanAp(b) - meanAp(a))} mAP`];
  if (!pair) return [element("b", {}, `${b.label} against ${a.label}: ${change}`)];
  if (pair.refusal) {
    const reason = `With ${a.label} as a and ${b.label} as b: ${pair.refusal}.`;
    return [element("b", {}, "These results cannot be paired"), reason];
  }
  const ends = recordAt(pair.ends, POOLED, 2);
  const outcome = pair.outcome.replace(/^b (.*) a$/, (_, is) => `${b.label} ${is} ${a.label}`);
  return [
    element("b", { class: claims(pair) ? changeStyle(ends) : undefined }, outcome),
    `${b.short} minus ${a.short} is ${change}, ${pair.level} interval ${intervalText(ends)} (${pair.method}).`,
  ];
}

function definition(term, ...description) {
  return element("div", {}, element("dt", {}, term), element("dd", {}, ...description));
}

function tilesOf(result) {
  const tile = (term, value, remark) =>
    definition(term, element("b", {}, value), element("small", {}, remark));
  const curve = curveOf(result, POOLED, result.openingIou, "all");
  const classes = classRows.filter((row) => !Number.isNaN(apOf(result, row, result.headline, "all")));
  const tiles = [
    tile(
      `mAP, ${setting(result, result.headline)}`,
      decimal(meanAp(result)),
      counted(classes.length, "class", "classes"),
    ),
    tile(
      `Best F1, ${setting(result, result.openingIou)}`,
      decimal(curve.bestF1),
      curve.best && `score ≥ ${curve.thresholdText(curve.best)}`,
    ),
    tile("Images", count(result.images), result.repeated && `${counted(result.repeated, "repeat")} left out`),
    tile("Objects", count(curve.objects), "that count"),
    tile("Detections", count(result.detections)),
  ];
  const statistics = result.statistics.map(([key, value]) => definition(key, decimal(value)));
  return element(
    "div",
    { class: "stack" },
    element("div", {}, whose(result) && element("h2", {}, result.label), note(result.rules)),
    element("dl", { class: "tiles" }, tiles),
    statistics.length && element("dl", { class: "statistics" }, statistics),
  );
}

// Three or more results, each against the baseline.
function ranking() {
  const against = state.baseline ?? state.subject;
  const rows = data.results.map((result) => {
    const pair = pairOf(result, against);
    const ends = pair?.ends && recordAt(pair.ends, POOLED, 2);
    return [
      rowHead(result.label),
      cell(decimal(meanAp(result))),
      cell(setting(result, result.headline)),
      cell(
        ends && signed(meanAp(result) - meanAp(against)),
        ends && claims(pair) ? changeStyle(ends) : undefined,
      ),
      cell(ends ? intervalText(ends) : pair && "cannot be paired"),
    ];
  });
  return table(["Result", "mAP", "At", ["Change", `from ${against.short}`], "Interval"], rows);
}

function showSummary() {
  const options = data.results.map((result, number) => [number, result.short]);
  const numberOf = (result) => data.results.indexOf(result);
  fillMenu("subject", options, numberOf(state.subject));
  fillMenu("baseline", [[-1, "nothing"], ...options], numberOf(state.baseline));
  byId("results").hidden = options.length < 2;
  document.body.classList.toggle("compared", options.length > 1);
  byId("verdict").replaceChildren(...(baseline() ? verdict(state.subject, baseline()) : []));
  // In a run, nothing above the slider may change its height while it is dragged.
  if (data.run && state.baseline && !baseline())
    byId("verdict").append(element("b", {}, state.subject.label));
  const described = data.run ? [state.subject, state.baseline].filter(Boolean) : shownResults();
  byId("figures").replaceChildren(...described.map(tilesOf));
  byId("ranking").hidden = options.length < 3 || Boolean(data.run);
  if (!byId("ranking").hidden) byId("ranking").replaceChildren(ranking());
}

// To choose the other of the two results is to exchange them.
byId("subject").addEventListener("change", ({ target }) => {
  const subject = data.results[target.value];
  update({ subject, baseline: subject === state.baseline && !data.run ? state.subject : state.baseline });
});
byId("baseline").addEventListener("change", ({ target }) =>
  update({ baseline: data.results[target.value] ?? null }),
);

// A run: the APs over all its steps, and the slider that moves through those with curves.

function stepsTrace(row) {
  const { steps, ap } = data.run;
  const values = steps.map((_, at) => ap[at * data.names.length + row]);
  return {
    x: steps,
    y: values.map((value) => (Number.isNaN(value) ? null : value)),
    mode: steps.length <= 40 ? "lines+markers" : "lines",
    line: { color: row === POOLED ? themed("ink") : colourOf(row), width: row === POOLED ? 2.4 : 1.5 },
    marker: { size: 5 },
    hoverinfo: "none",
    meta: (at) =>
      lines(`step ${steps[at]}`, `${row === POOLED ? "mAP" : data.names[row]} ${decimal(values[at])}`),
  };
}

function stepsNote() {
  const [{ steps, best, withRecords, ap }, { length }] = [data.run, data.results];
  const bestAp = ap[steps.indexOf(best) * data.names.length];
  const thinned =
    length < withRecords
      ? `, evenly spaced among the ${count(withRecords)} that kept their records, and the best`
      : "";
  return [
    `The thick line is the mAP${best === null ? "" : `, whose best is ${decimal(bestAp)} at step ${best}`}.`,
    length < steps.length &&
      `The lines have all ${count(steps.length)} steps. The slider has the curves of ${length}${thinned}.`,
    state.subject.headline !== state.subject.openingIou &&
      `For other ${state.subject.overlap} thresholds and sizes, use history[step].explore().`,
  ];
}

function showSteps() {
  byId("run").hidden = !data.run;
  if (!data.run) return;
  const rows = [...state.chosen.keys()].filter((row) => row !== POOLED && state.chosen.get(row) !== "crowd");
  const shapes = shownResults().map((result) => ({
    type: "line",
    ...{ x0: result.step, x1: result.step, yref: "paper", y0: 0, y1: 1 },
    line: { color: themed("faint"), width: 1.5, dash: result === baseline() ? "dot" : "solid" },
  }));
  const [first, last] = [data.run.steps[0], data.run.steps.at(-1)];
  const xaxis = { title: "Step", fixedrange: true, tickformat: "d", dtick: last - first < 8 ? 1 : undefined };
  const yTitle = `AP, ${setting(state.subject, state.subject.headline)}`;
  const yaxis = { title: yTitle, fixedrange: true, rangemode: "nonnegative" };
  if (plot("steps-chart", [...rows, POOLED].map(stepsTrace), xaxis, yaxis, { shapes })) {
    byId("steps-chart").on("plotly_click", ({ points: [{ x }] }) => {
      update({
        subject: data.results.reduce((a, b) => (Math.abs(b.step - x) < Math.abs(a.step - x) ? b : a)),
      });
    });
  }
  byId("steps-chart").setAttribute(
    "aria-label",
    "AP over the steps. The slider below brings each step's values.",
  );
  Object.assign(byId("step"), { max: data.results.length - 1, value: data.results.indexOf(state.subject) });
  byId("step").setAttribute("aria-valuetext", `${state.subject.label}, mAP ${decimal(meanAp(state.subject))}`);
  byId("step-label").textContent = `Step ${state.subject.step}`;
  byId("steps-note").textContent = stepsNote().filter(Boolean).join(" ");
}

byId("step").addEventListener("input", ({ target }) => update({ subject: data.results[target.value] }));

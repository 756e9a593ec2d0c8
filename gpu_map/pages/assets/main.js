// What the page opens on, and what it keeps when a followed run brings new data.

const FEW_CLASSES = 4;
const ENOUGH_OBJECTS = 20;

const clearlyWorse = (rows) =>
  rows.filter((row) => changeStyle(pairOf(state.subject, baseline()), row) === "worse");

// Those that clearly got worse; else the most changed or the weakest, among those with a curve worth the name.
function openingRows() {
  const listed = listedRows();
  if (listed.length <= FEW_CLASSES) return listed;
  if (data.run?.regressions.falls.length) return data.run.regressions.falls.slice(0, 2).map(({ row }) => row);
  const fallen =
    !data.run && baseline() && pairOf(state.subject, baseline()).ends ? clearlyWorse(listed) : [];
  if (fallen.length) return fallen.slice(0, 2);
  const curves = new Map(listed.map((row) => [row, shownCurve(state.subject, row)]));
  const sizes = listed
    .map((row) => curves.get(row)?.objects)
    .filter(Boolean)
    .sort((a, b) => b - a);
  const enough = Math.min(ENOUGH_OBJECTS, sizes[Math.floor(sizes.length / 4)]);
  const worthy = (row) => curves.get(row)?.objects >= enough && curves.get(row).best?.recall >= 0.1;
  const ap = (row) => shownAp(state.subject, row);
  const change = (row) => Math.abs(ap(row) - shownAp(baseline(), row)) || 0;
  const rows = listed.filter(worthy).sort((a, b) => ap(a) - ap(b));
  return baseline() ? rows.sort((a, b) => change(b) - change(a)).slice(0, 2) : rows.slice(0, 3);
}

function openFirst() {
  const [first, second = null] = data.results;
  const ofRun = data.run && { ...atStep(data.run.steps.at(-1)), baseline: resultAt(data.run.best) ?? null };
  Object.assign(state, { subject: first, baseline: second, iou: first.headline, examined: POOLED }, ofRun);
  if (data.run ? data.run.steps.length > 1 : second) state.order.column = "change";
  state.chosen.clear();
  const pinned = openingRows();
  choose([...pinned, ...(pinned.length === 1 && data.names.length === 2 ? [] : [POOLED])]);
  update({ pinned });
}

// Classes go by their names. Whoever was at the last step, or held it against the best, still is.
function carryOver(former) {
  const rowOf = (row) => (row === POOLED ? POOLED : data.names.indexOf(former.names[row], 1));
  const renumbered = (rows) => rows.map(rowOf).filter((row) => row >= 0);
  const wasLast = state.step === former.run.steps.at(-1);
  const against = state.baseline?.step === former.run.best ? data.run.best : state.baseline?.step;
  Object.assign(state, atStep(wasLast ? data.run.steps.at(-1) : state.step), {
    baseline: resultAt(against) ?? (state.baseline && resultAt(data.run.best)) ?? null,
    chosen: new Map([...state.chosen].map(([row, slot]) => [rowOf(row), slot]).filter(([row]) => row >= 0)),
    examined: Math.max(rowOf(state.examined), POOLED),
    pinned: renumbered(state.pinned),
  });
  if (state.subject.rules !== former.results[0].rules) return update();
  updateValues({ listed: [...new Set([...renumbered(state.listed), ...listedRows()])], isSorted: false });
}

async function showData(text) {
  const [former, latest] = [data, await unpacked(text)];
  if (latest.made === former.made) return;
  data = latest;
  document.querySelector("main").hidden = false;
  document.body.classList.toggle("waiting", !data.results.length);
  document.body.classList.toggle("of-run", Boolean(data.run));
  showMade();
  if (data.results.length) return former.results.length ? carryOver(former) : openFirst();
  byId("results").hidden = true;
  fill(byId("verdict"), element("b", {}, data.isLoading ? "Loading the run…" : "Waiting for the first step"));
  fill(byId("worse"));
  fill(byId("warnings"));
}

document.body.classList.toggle("framed", parent !== window);
fill(document.querySelector("h1"), wrappable(byId("data").dataset.title));
await loadPlotly();
await showData(byId("data").textContent);
followSurroundings();
followNews();
// A browser may restore the controls when a person comes back to the page.
addEventListener("pageshow", ({ persisted }) => persisted && data.results.length && update());

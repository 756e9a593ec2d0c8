// The threshold controls: a score, a precision to reach, or each class's best F1.

const TYPING_PAUSE = 1000; // ms

// `isWhole` is for what needs no pause: "1" may be the start of "1.5", and "9" of "90%".
const AIMS = {
  score: {
    accepts: (value) => !Number.isNaN(value),
    isWhole: () => true,
    wanted: "The score must be a number, such as 0.5.",
  },
  precision: {
    accepts: (value) => value > 0 && value <= 1,
    isWhole: (value, text) => value < 1 || text.endsWith("%"),
    wanted: "The precision must be above 0 and at most 1, such as 0.9.",
  },
};

// The slider's ends and step: round numbers that take in the subject's finite scores.
function scoreScale({ scores }) {
  const [low, high] = [Math.min, Math.max].map((end, i) =>
    scores.reduce((sofar, score) => (Number.isFinite(score) ? end(sofar, score) : sofar), i),
  );
  const step = Number(`1e${Math.ceil(Math.log10(high - low)) - 2}`);
  const onStep = (round, value) => Number((round(value / step) * step).toPrecision(12));
  return { min: onStep(Math.floor, low), max: onStep(Math.ceil, high), step };
}

// What is being typed is left alone, even when a new step comes in.
function showAims() {
  const { kind, value } = state.aim;
  const latest = latestPoint();
  Object.assign(byId("score-slider"), (state.subject.scale ??= scoreScale(state.subject)));
  for (const id of Object.keys(AIMS)) {
    if (document.activeElement !== byId(id)) byId(id).value = id === kind ? value : "";
    byId(`${id}-slider`).value = id === kind ? value : (latest?.[id === "score" ? "threshold" : id] ?? 0.5);
    byId(id).classList.toggle("active", id === kind);
    byId(`${id}-slider`).classList.toggle("idle", id !== kind);
  }
  byId("best").setAttribute("aria-pressed", kind === "best");
  byId("aim-error").textContent = "";
}

let typingPause;

function aimAt(aim) {
  clearTimeout(typingPause);
  updateCurves({ aim });
}

// For a choice that was not typed, which the boxes must then show.
function pointAt(aim) {
  if (document.activeElement.id in AIMS) document.activeElement.blur();
  aimAt(aim);
}

function typedIn(kind) {
  const text = byId(kind).value.trim().replace(",", ".");
  return [text ? Number(text.endsWith("%") ? `${text.slice(0, -1) || NaN}e-2` : text) : NaN, text];
}

function settle(kind) {
  clearTimeout(typingPause);
  const [[value, text], { aim }] = [typedIn(kind), state];
  const kept = aim.kind === "best" ? "the best F1" : `${aim.kind} ≥ ${aim.value}`;
  if (AIMS[kind].accepts(value)) aimAt({ kind, value });
  else if (text) byId("aim-error").textContent = `${AIMS[kind].wanted} The table stays at ${kept}.`;
  else if (aim.kind === kind) aimAt({ kind: "best" });
}

for (const [kind, { accepts, isWhole }] of Object.entries(AIMS)) {
  byId(kind).addEventListener("input", () => {
    clearTimeout(typingPause);
    byId("aim-error").textContent = "";
    const [value, text] = typedIn(kind);
    const isBeginning = text && /^-?0*\.?0*$/.test(text);
    if (accepts(value) && isWhole(value, text)) aimAt({ kind, value });
    else if (!isBeginning) typingPause = setTimeout(settle, TYPING_PAUSE, kind);
  });
  byId(kind).addEventListener("change", () => settle(kind));
  byId(`${kind}-slider`).addEventListener("input", ({ target }) =>
    pointAt({ kind, value: Number(target.value) }),
  );
}
byId("best").addEventListener("click", () => pointAt({ kind: "best" }));

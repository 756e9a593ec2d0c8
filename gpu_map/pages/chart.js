// The explorer's chart. explorer.py describes the data; a "row" is a line of the class list.

const POOLED = 0; // the row of all classes together
const MOST_NAMED = 24; // curves in the legend; more are drawn as one crowd for each result
const MOST_DRAWN = 20000; // points on the screen at once
const DASHES = ["solid", "dot", "dash", "dashdot", "longdash"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("curves").textContent);
const classRows = data.names.map((_, row) => row).slice(1);
const chosen = new Map(); // row to colour slot, so that a curve keeps its colour as others come and go
const shown = new Set(data.results);

// Curves

function unpack(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Type(bytes.buffer);
}

// A result's arrays under the chosen IoU and size, or null if it was not evaluated there.
function arraysOf(result) {
  const area = data.areas[byId("area").selectedIndex];
  const setting = result.settings.find((one) => one.iou === byId("iou").value && one.area === area);
  if (!setting) return null;
  setting.arrays ??= {
    ap: unpack(setting.ap, Float64Array),
    starts: unpack(setting.starts, Uint32Array),
    objects: unpack(setting.objects, Uint32Array),
    thresholds: unpack(setting.thresholds, result.wideScores ? Float64Array : Float32Array),
    hits: unpack(setting.hits, Uint32Array),
    kept: unpack(setting.kept, Uint32Array),
  };
  return setting.arrays;
}

function curveOf(result, row) {
  const arrays = arraysOf(result);
  const curve = result.curveOfRow[row];
  if (!arrays || curve === null) return null;
  const objects = arrays.objects[curve];
  const points = [];
  for (let i = arrays.starts[curve]; i < arrays.starts[curve + 1]; i++) {
    const [threshold, hits, kept] = [arrays.thresholds[i], arrays.hits[i], arrays.kept[i]];
    const [precision, recall] = [hits / kept, hits / Math.max(objects, 1)];
    points.push({ threshold, hits, kept, precision, recall, f1: (2 * hits) / (kept + objects) });
  }
  return { result, row, objects, points, ap: arrays.ap[curve] };
}

function withinBudget(curves) {
  const stride = Math.ceil(curves.reduce((sum, curve) => sum + curve.points.length, 0) / MOST_DRAWN);
  return curves.map((curve) => {
    const points = curve.points.filter((_, i, all) => i % stride === 0 || i === all.length - 1);
    return { ...curve, points };
  });
}

// Words

const figure = (value) => (Number.isNaN(value) ? "n/a" : value.toFixed(3));
const count = (value) => String(value).replace(/\B(?=(\d{3})+$)/g, ",");

// Plotly reads tags and entities in its labels.
function plain(text, longest) {
  const letters = [...text];
  const half = Math.floor(longest / 2);
  if (letters.length > longest) letters.splice(half, letters.length - 2 * half, "…");
  return letters.join("").replace(/[&<>%]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

// The fewest digits that, typed as a threshold, keep exactly the same detections.
function thresholdText(score, wide) {
  for (let digits = 1; !wide && digits < 17; digits++) {
    const short = Number(score.toPrecision(digits));
    if (short <= score && Math.fround(short) === score) return String(short);
  }
  return String(score);
}

function nameOf({ result, row }, longest) {
  const label = data.results.length > 1 ? ` · ${plain(result.label, longest)}` : "";
  return plain(data.names[row], longest) + label;
}

function hoverTexts(curve) {
  const heading = `<b>${nameOf(curve, 80)}</b>`;
  return curve.points.map((point) =>
    [
      heading,
      `threshold ${thresholdText(point.threshold, curve.result.wideScores)}`,
      `precision ${point.precision.toFixed(4)} (${count(point.hits)} of ${count(point.kept)})`,
      `recall ${point.recall.toFixed(4)} (${count(point.hits)} of ${count(curve.objects)})`,
      `F1 ${point.f1.toFixed(4)}`,
    ].join("<br>"),
  );
}

function caption() {
  const alike = data.results.every((result) => result.rules === data.results[0].rules);
  const rules = alike ? [data.results[0].rules] : data.results.map((one) => `${one.label}: ${one.rules}`);
  const absent = [...shown].filter((result) => !arraysOf(result));
  return [
    ...rules,
    ...absent.map((result) => `${result.label} was not evaluated at this IoU and size.`),
    "Beside each name is its AP. Hover for a threshold; drag to zoom, double-click to return.",
  ].join("\n");
}

// The chart

const VIEWS = {
  curve: { x: "recall", y: "precision", xTitle: "Recall", yTitle: "Precision", xRange: [-0.005, 1.005] },
  f1: { x: "threshold", y: "f1", xTitle: "Score threshold", yTitle: "F1" },
};

// Past the palette's end, the same hues come round again, paler.
const colour = (slot) =>
  data.palette[slot % data.palette.length] + (Math.floor(slot / data.palette.length) % 2 ? "80" : "");

// Several curves in one trace, with gaps between them.
function trace(curves, view, name, line) {
  const joined = (values) => curves.flatMap((curve) => [...values(curve), null]);
  const sparse = curves.every((curve) => curve.points.length <= (curves.length > 1 ? 1 : 30));
  return {
    type: "scatter",
    mode: sparse ? "lines+markers" : "lines",
    name,
    x: joined((curve) => curve.points.map((point) => point[view.x])),
    y: joined((curve) => curve.points.map((point) => point[view.y])),
    text: joined(hoverTexts),
    hoverinfo: "text",
    hoverlabel: { bordercolor: line.color },
    line,
    marker: { size: 5, color: line.color },
  };
}

function namedTrace(curve, view) {
  const place = data.results.indexOf(curve.result);
  const name = `${nameOf(curve, 24)}  ${figure(curve.ap)}`;
  if (chosen.size === 1) return trace([curve], view, name, { color: colour(place), width: 2.2 });
  const pooled = curve.row === POOLED;
  return trace([curve], view, name, {
    color: pooled ? "#111827" : colour(chosen.get(curve.row)),
    width: pooled ? 3 : 1.8,
    dash: DASHES[place % DASHES.length],
  });
}

function traces(curves, view) {
  if (curves.length <= MOST_NAMED) return curves.map((curve) => namedTrace(curve, view));
  const classes = curves.filter((curve) => curve.row !== POOLED);
  const crowds = [...shown].map((result) => {
    const own = classes.filter((curve) => curve.result === result);
    const label = data.results.length > 1 ? ` · ${plain(result.label, 24)}` : "";
    const color = data.palette[data.results.indexOf(result) % data.palette.length];
    const line = { color: color + (own.length > 200 ? "28" : "70"), width: 1 };
    return trace(own, view, `${count(own.length)} classes${label}`, line);
  });
  const pooled = curves.filter((curve) => curve.row === POOLED);
  return [...crowds, ...pooled.map((curve) => namedTrace(curve, view))];
}

function layout(view, entries, message) {
  const axis = { gridcolor: "#edf0f4", linecolor: "#aab1bd", showline: true, zeroline: false };
  const legendBelow = byId("chart").clientWidth < (entries <= 10 ? 700 : 480);
  const centre = { xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
  return {
    margin: { l: 54, r: 12, t: 26, b: 44 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1f2633" },
    xaxis: { ...axis, type: "linear", title: { text: view.xTitle, standoff: 6 }, range: view.xRange?.slice() },
    yaxis: { ...axis, type: "linear", title: { text: view.yTitle }, range: [-0.005, 1.02] },
    hovermode: "closest",
    hoverdistance: 40,
    hoverlabel: { bgcolor: "white", font: { color: "#1f2633" }, align: "left" },
    showlegend: true,
    legend: {
      itemclick: false,
      itemdoubleclick: false,
      ...(legendBelow && { orientation: "h", y: -0.17 }),
    },
    annotations: message ? [{ ...centre, text: message, font: { size: 14, color: "#667085" } }] : [],
    uirevision: view.x, // a zoom outlasts a change of class, but not of view
  };
}

function draw() {
  const view = VIEWS[byId("view").value];
  const results = data.results.filter((result) => shown.has(result));
  const rows = [...chosen.keys()];
  const curves = withinBudget(rows.flatMap((row) => results.map((one) => curveOf(one, row))).filter(Boolean));
  const empty = curves.every((curve) => !curve.points.length);
  const unchosen = classRows.length > 0 && !chosen.size;
  const message = unchosen ? "Choose a class" : empty ? "No detections to show" : "";
  byId("caption").textContent = caption();
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  const options = { responsive: true, displaylogo: false, modeBarButtons: buttons, showTips: false };
  const drawn = traces(curves, view);
  Plotly.react("chart", drawn, layout(view, drawn.length, message), options);
}

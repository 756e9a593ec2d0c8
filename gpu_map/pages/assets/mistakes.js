// What goes wrong in the class that was chosen last: mistakes.py describes the data.

const errorKinds = (noun) => [
  ["classification", "right place, wrong class"],
  ["localization", `right class, poor ${noun}`],
  ["both", `wrong class and poor ${noun}`],
  ["duplicate", "the object was found already"],
  ["background", "nothing there"],
  ["missed", "no detection came near"],
];
const OUTCOMES = ["false-positive", "miss", "true-positive"];
const MOST_CONFUSIONS = 8;

const part = (heading, ...content) =>
  element("div", { class: "stack" }, element("h3", {}, heading), ...content);

// "Missed" is only a part of the objects that were not found, so say where the others are.
function notFound({ mistakes, noun }, group) {
  const [, , misses, lower] = recordAt(mistakes.totals, group, 4);
  if (!misses) return "";
  const start = `Of the ${counted(misses, "object")} not found, a lower threshold finds ${count(lower)}.`;
  if (!mistakes.errors) return start;
  const missed = recordAt(mistakes.errors, group, 12).at(-1);
  return (
    `${start} Another ${count(misses - lower - missed)} have a detection with a poor ${noun} ` +
    `or the wrong class, and count under those kinds. The other ${count(missed)} are "missed".`
  );
}

function errorTable({ mistakes, noun }, group) {
  const [lost, counts] = [recordAt(mistakes.apLost, group, 6), recordAt(mistakes.errors, group, 12)];
  const most = Math.max(...lost.map((value) => value || 0));
  const rows = errorKinds(noun).map(([kind, meaning], at) => [
    rowHead(`${kind} `, element("small", {}, meaning)),
    barCell(decimal(lost[at]), lost[at] / most),
    cell(count(counts[at])),
    cell(count(counts[6 + at])),
  ]);
  const heads = ["Kind", "AP lost", ["Errors", "at the threshold"], ["Errors", "at any score"]];
  return [table(heads, rows), note("AP lost is how far the AP would rise if that kind alone were fixed.")];
}

function confusionTable(result, group) {
  const cells = result.mistakes.confusions[group === POOLED ? 0 : 1];
  const all = Array.from({ length: cells.length / 3 }, (_, at) => recordAt(cells, at, 3));
  const own = all.filter(([gtClass, detClass]) => [POOLED, gtClass + 1, detClass + 1].includes(group));
  if (!own.length) return [note("None at this threshold.")];
  const name = (classIndex) => cell(data.names[result.groups.indexOf(classIndex + 1)], "text");
  const rows = own
    .slice(0, MOST_CONFUSIONS)
    .map(([gtClass, detClass, times]) => [name(gtClass), name(detClass), cell(count(times))]);
  const remarks = [
    own.length > MOST_CONFUSIONS && `The commonest of ${count(own.length)} pairs.`,
    group !== POOLED && "Each class is cut at its own threshold.",
  ];
  return [table(["Object", "Taken for", "Times"], rows, 2), note(remarks.filter(Boolean).join(" "))];
}

// An upright box has two corners, and a rotated one four.
function boxShape(box, style) {
  if (box.length === 8) return element("polygon", { class: style, points: box.join(" ") });
  const [x, y, x2, y2] = box;
  return element("rect", { class: style, x, y, width: Math.max(x2 - x, 0), height: Math.max(y2 - y, 0) });
}

function thumbnail({ id, picture, boxes }) {
  const { url, frame } = data.pictures[picture];
  const outlines = boxes.flatMap((ofOutcome, outcome) =>
    ofOutcome.map((box) => boxShape(box, OUTCOMES[outcome])),
  );
  const overlay = element(
    "svg",
    { viewBox: `0 0 ${frame.join(" ")}`, preserveAspectRatio: "none" },
    outlines.reverse(),
  );
  return element("div", { class: "thumbnail" }, element("img", { src: url, alt: `Image ${id}` }), overlay);
}

function worstImages(mistakes, group) {
  const images = mistakes.images.filter((image) => image.group === group);
  if (!images.length) return [note("No image has a mistake.")];
  const figures = images.map((image) => {
    const [falsePositives, misses, tps] = image.counts;
    const counts = `${count(falsePositives)} false, ${count(misses)} not found, ${count(tps)} found`;
    const caption = element("figcaption", {}, element("b", {}, image.id), element("small", {}, counts));
    return element("figure", {}, image.boxes && thumbnail(image), caption);
  });
  const drawn = images.filter((image) => image.boxes).length;
  const remarks = lines(
    drawn &&
      mistakes.errors &&
      "Solid red is a false positive, dashed orange an object not found, dotted green a true positive.",
    !data.pictures.length && "For thumbnails, pass images= (or --images).",
    data.pictures.length &&
      drawn < images.length &&
      "An id alone: its picture was not found, or did not fit in the page.",
    !mistakes.hasIds && "No image_ids were given, so images are numbered from 0 by arrival.",
  );
  return [element("div", { class: "pictures" }, figures), note(remarks)];
}

function mistakesOf(result, row) {
  const [{ mistakes }, group] = [result, result.groups[row]];
  if (group === null) return [note("This result does not have the class.")];
  if (!mistakes)
    return [note(`The page has those of the best and the last step. Use history[${result.step}].explore().`)];
  const curve = curveOf(result, row, result.openingIou, "all");
  const [tps, falsePositives, misses] = recordAt(mistakes.totals, group, 4);
  const threshold = curve.best ? `score ≥ ${curve.thresholdText(curve.best)}, its best F1` : "any score";
  const totals = [
    counted(tps, "true positive"),
    counted(falsePositives, "false positive"),
    `${counted(misses, "object")} not found`,
  ].join(", ");
  const opening = setting(result, result.openingIou);
  const analysis = mistakes.errors && [
    part("Kinds of error", errorTable(result, group)),
    part("Mistakes between classes", confusionTable(result, group)),
  ];
  return [
    element("p", { id: "totals" }, `At ${opening}, all sizes, and ${threshold}: ${totals}.`),
    element("p", { id: "not-found" }, notFound(result, group)),
    analysis
      ? element("div", { class: "columns" }, analysis)
      : note(
          "Evaluate with diagnostics=True (or --diagnostics) for the kinds of error, and for boxes on the pictures.",
        ),
    part("Worst images", worstImages(mistakes, group)),
  ];
}

function showMistakes() {
  const row = [...state.chosen.keys()].at(-1) ?? POOLED;
  const heading = element("h2", {}, `Mistakes: ${nameOf(state.subject, row)}`);
  byId("mistakes").replaceChildren(heading, ...mistakesOf(state.subject, row));
}

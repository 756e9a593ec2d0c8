// The images of the class that is examined, and the one that is opened. An item has an id, a caption and views.

const OUTCOMES = [FALSE_POSITIVE, MISS, TRUE_POSITIVE];

const numMistakes = ({ counts }) => counts[FALSE_POSITIVE] + counts[MISS];
const outcomesText = ({ counts: [falsePositives, misses, tps] }) =>
  [`${count(falsePositives)} false`, `${count(misses)} not found`, `${count(tps)} found`]
    .map((part) => part.replaceAll(" ", "\u00a0"))
    .join(", ");

// Each gallery gives null where it does not apply.

function changedImages(b, row) {
  const a = !data.run && baseline();
  const pair = a && pairOf(b, a);
  if (!pair?.ends) return null;
  const gallery = { title: "Changed most", roles: OUTCOMES, items: [] };
  if (!pair.changed)
    return {
      ...gallery,
      lead: `The page has these for pairs with ${data.results[0].label}. Use compare(a, b).images().`,
    };
  if (a.groups[row] === null) return { ...gallery, lead: `${a.label} does not have the class.` };
  const { worse = 0, better = 0, scenes = [] } = pair.changed[row] ?? {};
  const items = scenes.map(([before, after]) => {
    const views = viewsOf([
      [a, before],
      [b, after],
    ]);
    const [was, is] = views.map(({ scene }) => numMistakes(scene));
    const caption = `${counted(was, "mistake")} before, ${count(is)} after`;
    return { views, caption, style: is > was ? "worse" : "better" };
  });
  const lead =
    `${b.short} makes more mistakes than ${a.short} in ${counted(worse, "image")}, and fewer in ${count(better)}. ` +
    `Before is ${a.short} at ${cutInWords(a, row)}, and after is ${b.short} at ${cutInWords(b, row)}.`;
  return { ...gallery, items, lead };
}

function worstImages(result, row) {
  const items = (result.mistakes.worst[result.groups[row]] ?? []).map((index) => {
    const views = viewsOf([[result, index]]);
    return { views, caption: outcomesText(views[0].scene) };
  });
  const lead = items.length
    ? `Those with the most mistakes, at ${cutInWords(result, row)}.`
    : "No image has a mistake.";
  return { title: "Worst images", roles: OUTCOMES, items, lead };
}

function suspectLabels(result, row) {
  if (!result.mistakes.suspects) return null;
  const items = (result.mistakes.suspects[result.groups[row]] ?? []).map(
    ({ scene, reason, suspicion, groups }) => {
      const [labelled, detected] = groups.map((group) => nameOfGroup(result, group));
      const doubt =
        { unlabelled: `unlabelled ${detected}?`, "wrong class": `${labelled}, or ${detected}?` }[reason] ??
        `${labelled}: ${reason}?`;
      return {
        views: viewsOf([[result, scene]]),
        caption: `${doubt} Suspicion\u00a0${suspicion.toFixed(2)}`,
      };
    },
  );
  const lead = items.length
    ? "The labels that the detector contradicts most. It may be the one that is wrong. label_issues(limit=None) lists them all."
    : "No label is suspect.";
  return { title: "Suspect labels", roles: [SUSPECT, WITNESS, LABEL], items, lead };
}

const canOpen = ({ views }) => views.some(({ picture, boxes }) => picture || boxes.length);
const SIDES = ["Before", "After"];

let opened = null; // the item in the viewer, the gallery's items, and its place among them or -1

function openItem(items, at) {
  const { views, caption } = items[at];
  const button = (id, text, onclick) =>
    element("button", { type: "button", id: `viewer-${id}`, onclick }, text);
  const heading = ({ result, scene }, side) =>
    views.length > 1 && `${SIDES[side]}: ${result.short}, ${outcomesText(scene)}`;
  const title = [`Image ${views[0].scene.id}`, data.run && views[0].result.label, caption]
    .filter(Boolean)
    .join(" · ");
  const buttons = [
    button("previous", "← Previous", () => stepViewer(-1)),
    button("next", "Next →", () => stepViewer(1)),
    button("close", "Close", () => closeViewer(true)),
  ];
  opened = { item: items[at], items, at };
  byId("viewer").hidden = false;
  fill(
    byId("viewer"),
    element(
      "div",
      { class: "spread" },
      element("h3", {}, wrappable(title)),
      element("div", { class: "controls" }, buttons),
    ),
    element("p", { id: "viewer-note", class: "worse" }),
    element(
      "div",
      { class: "panels" },
      views.map((view, side) => largePanel(view, heading(view, side))),
    ),
  );
  fitCaptions();
  markOpened();
}

function stepViewer(step) {
  const places = [...opened.items.keys()].filter((at) => canOpen(opened.items[at]));
  if (!places.length) return;
  const hadFocus = document.activeElement.id;
  openItem(opened.items, places.at((places.indexOf(opened.at) + step) % places.length));
  (byId(hadFocus) ?? byId("viewer")).focus({ preventScroll: true });
}

// At another step of a run, the viewer shows the same image as it is then, if the gallery still has it.
function carryViewerOver(items) {
  const [{ scene, result }] = opened.item.views;
  const isSame = (item) => item?.views[0].scene.id === scene.id;
  const at = isSame(items[opened.at]) ? opened.at : items.findIndex(isSame);
  if (at >= 0 && result !== state.subject && data.run) return openItem(items, at);
  Object.assign(opened, { items, at });
  byId("viewer-note").textContent =
    at < 0
      ? `This is still ${result.label}, at its threshold. The gallery of ${state.subject.label} does not have it.`
      : "";
}

function closeViewer(returnsFocus) {
  if (returnsFocus) byId(`opener-${Math.max(opened.at, 0)}`)?.focus();
  opened = null;
  byId("viewer").hidden = true;
  fill(byId("viewer"));
  markOpened();
}

function markOpened() {
  for (const opener of byId("gallery").querySelectorAll(".opener"))
    opener.setAttribute("aria-expanded", opener.id === `opener-${opened?.at}`);
}

function thumbnail(item, at, items) {
  const { views, caption, style } = item;
  const { id } = views[0].scene;
  const onclick = () => {
    openItem(items, at);
    byId("viewer").focus({ preventScroll: true });
    scrollToTop(byId("images"));
  };
  const panels = views.map((view, side) =>
    element("span", {}, views.length > 1 && element("small", {}, SIDES[side]), drawing(view)),
  );
  const attributes = {
    type: "button",
    id: `opener-${at}`,
    class: "opener",
    "aria-label": `Open image ${id}`,
    onclick,
  };
  return element(
    "figure",
    {},
    canOpen(item) && element("button", attributes, panels),
    element(
      "figcaption",
      {},
      element("b", {}, wrappable(id)),
      element("small", { class: style }, wrappable(caption)),
      views.some((view) => shortfalls(view).length) && element("small", {}, "(not all drawn)"),
    ),
  );
}

function galleryNote({ mistakes, isDrawnAsIs, noun }, { roles, items }) {
  const views = items.flatMap((item) => item.views);
  const hasBoxes = views.some(({ boxes }) => boxes.length);
  const remarks = [
    items.some(canOpen) && "Click an image to open it.",
    hasBoxes && roles === OUTCOMES && state.examined !== POOLED && "Only this class is drawn.",
    hasBoxes && !isDrawnAsIs && `Each ${noun} is drawn as the rectangle round it.`,
    views.length && !mistakes.errors && "For the boxes, evaluate with diagnostics=True.",
    views.length && !data.pictures && "For the pictures, pass images= (or --images).",
    data.pictures &&
      views.some(({ picture }) => !picture) &&
      "A picture that is missing was not found, or did not fit in the page.",
    views.length && !mistakes.hasIds && "No image_ids were given, so images are numbered from 0 by arrival.",
  ];
  return remarks.filter(Boolean).join(" ");
}

let galleryShown; // what the gallery is of; the viewer closes when a person changes that

function showGallery() {
  const { subject, examined } = state;
  byId("images").hidden = !subject.mistakes || subject.groups[examined] === null;
  if (byId("images").hidden) return;
  const galleries = [changedImages, worstImages, suspectLabels]
    .map((of) => of(subject, examined))
    .filter(Boolean);
  const gallery =
    galleries.find(({ title }) => title === state.gallery) ??
    galleries.find(({ items }) => items.length) ??
    galleries[0];
  const tab = ({ title }, at) => {
    const onclick = () => updateChoice({ gallery: title });
    return element(
      "button",
      { type: "button", id: `gallery-${at}`, "aria-pressed": title === gallery.title, onclick },
      title,
    );
  };
  const shown = JSON.stringify([data.names[examined], gallery.title, !data.run && shownResults().map(whose)]);
  if (galleryShown !== (galleryShown = shown)) closeViewer();

  const boxes = gallery.items.flatMap(({ views }) => views.flatMap((view) => view.boxes));
  const roles = [...gallery.roles, ...(boxes.some(({ role }) => role === IGNORED) ? [IGNORED] : [])];
  fill(byId("images").querySelector("h2"), wrappable(`Images: ${nameOf(subject, examined)}`));
  fill(byId("galleries"), galleries.length > 1 && galleries.map(tab));
  fill(byId("key"), boxes.length && roles.map((role) => keyEntry(roleSwatch(role), ROLES[role].words)));
  byId("gallery-lead").textContent = gallery.lead;
  byId("gallery").style.setProperty("--side", `${150 * (gallery.items[0]?.views.length ?? 1)}px`);
  fill(byId("gallery"), gallery.items.map(thumbnail));
  byId("gallery-note").textContent = galleryNote(subject, gallery);
  if (opened) carryViewerOver(gallery.items);
  markOpened();
}

byId("viewer").addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) stepViewer(step);
  else if (event.key === "Escape") closeViewer(true);
  else return;
  event.preventDefault();
});

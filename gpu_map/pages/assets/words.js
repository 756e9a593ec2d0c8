// Numbers as text, and elements. Strings only ever enter the page as text nodes.

const decimal = (value) => (Number.isFinite(value) ? value.toFixed(4) : "n/a");
const signed = (value) => (value >= 0 ? "+" : "") + decimal(value);
const count = (value) => (Number.isFinite(value) ? value.toLocaleString("en") : "n/a");
const counted = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
const lines = (...texts) => texts.filter(Boolean).join("\n");

// Several results need their names beside their values; one does not.
const whose = (result) => (data.results.length > 1 || data.run ? result.short : "");
// Such as "IoU 0.5" or "OKS 0.75, large".
const setting = (result, iou, area = "all") => `${result.overlap} ${iou}${area === "all" ? "" : `, ${area}`}`;

const SVG_TAGS = ["svg", "line", "rect", "polygon"];

function element(tag, attributes = {}, ...children) {
  const made = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) made.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const note = (text) => element("p", { class: "note" }, text);
const cell = (content, style) => element("td", { class: style }, content);
const rowHead = (...content) => element("th", { scope: "row", class: "text" }, ...content);

// A value with a line under it, whose length is `share` of the cell.
function barCell(text, share) {
  return element("td", { class: "bar", style: `--share: ${100 * Math.max(share || 0, 0)}%` }, text);
}

// A column's title, and under it whose value it is and at which IoU.
function columnTitle(title, ...about) {
  return [element("b", {}, title), ...about.filter(Boolean).map((text) => element("small", {}, text))];
}

function columnHead(content, isText) {
  return element("th", { scope: "col", class: isText ? "text" : undefined }, content);
}

// `heads` are cells or titles; those of the first `textColumns` stand on the left.
function table(heads, rows, textColumns = 1) {
  const cells = heads.map((head, at) =>
    head instanceof Element ? head : columnHead(columnTitle(...[head].flat()), at < textColumns),
  );
  const body = rows.map((row) => (row instanceof Element ? row : element("tr", {}, row)));
  return element("table", {}, element("thead", {}, element("tr", {}, cells)), element("tbody", {}, body));
}

// Options are pairs of value and text. A menu with nothing to choose is hidden.
function fillMenu(id, options, value) {
  const [menu, listed] = [byId(id), JSON.stringify(options)];
  if (menu.listed !== listed) menu.replaceChildren(...options.map(([key, text]) => new Option(text, key)));
  Object.assign(menu, { listed, value });
  menu.parentElement.hidden = options.length < 2;
}

// The page's data, which content.py describes. A "row" is a line of the class list.

// Before the first wait, since a notebook speaks as soon as the page has loaded.
const notebookPort = new Promise((resolve) =>
  addEventListener("message", ({ source, ports }) => source === parent && ports[0] && resolve(ports[0])),
);

async function inflated({ typedArray, deflated }) {
  const letters = atob(deflated);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new window[typedArray](await new Response(stream).arrayBuffer());
}

async function unpacked(text) {
  const waits = [];
  const parsed = JSON.parse(text, function (key, value) {
    if (value?.typedArray) waits.push(inflated(value).then((array) => (this[key] = array)));
    return value;
  });
  await Promise.all(waits);
  return parsed;
}

const byId = (id) => document.getElementById(id);
const data = await unpacked(byId("data").textContent);

const POOLED = 0; // the row of all classes together
const classRows = data.names.map((_, row) => row).slice(1);

const named = (list, name) => list?.find((one) => one.name === name);

// NaN where the result lacks the class, or was not evaluated at this IoU and size.
function apOf(result, row, iou, area) {
  return named(named(result.areas, area)?.ious, iou)?.ap[result.groups[row]] ?? NaN;
}

// Records of `width` numbers, from a flat array.
function recordAt(array, index, width) {
  return Array.from(array.subarray(index * width, (index + 1) * width));
}

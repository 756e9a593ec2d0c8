// What the page opens on.

const FEW_CLASSES = 4;
const ENOUGH_OBJECTS = 20;

// The weakest classes, or in a comparison the most changed, among those with a curve worth the name.
function openingRows() {
  if (classRows.length <= FEW_CLASSES) return listedRows();
  const curves = new Map(classRows.map((row) => [row, shownCurve(state.subject, row)]));
  const sizes = classRows
    .map((row) => curves.get(row)?.objects)
    .filter(Boolean)
    .sort((a, b) => b - a);
  const enough = Math.min(ENOUGH_OBJECTS, sizes[Math.floor(sizes.length / 4)]);
  const worthy = (row) => curves.get(row)?.objects >= enough && curves.get(row).best?.recall >= 0.1;
  const change = (row) => Math.abs(shownAp(state.subject, row) - shownAp(baseline(), row)) || 0;
  const rows = listedRows().filter(worthy);
  return baseline() ? rows.sort((a, b) => change(b) - change(a)).slice(0, 2) : rows.slice(0, 3);
}

document.body.classList.toggle("framed", parent !== window);
document.querySelector("main").hidden = false;
if (baseline()) state.order.column = "change";
choose([...openingRows(), ...(classRows.length === 1 ? [] : [POOLED])]);
update();
followSurroundings();
// A browser may restore the controls when a person comes back to the page.
addEventListener("pageshow", ({ persisted }) => persisted && update());

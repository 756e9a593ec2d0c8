// The page's surroundings: their theme, their width, and a notebook's frame (see notebook.js).

function setTheme(isDark) {
  const theme = isDark ? "dark" : "light";
  if (document.documentElement.dataset.theme === theme) return;
  document.documentElement.dataset.theme = theme;
  updateChoice();
}

function followSurroundings() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => setTheme(system.matches);
  system.onchange();

  let width = byId("stage").clientWidth;
  new ResizeObserver(() => {
    if (width === (width = byId("stage").clientWidth)) return;
    showSteps();
    showChart();
  }).observe(byId("stage"));

  notebookPort.then((port) => {
    system.onchange = null;
    // Light text means a dark theme, in any notebook.
    port.onmessage = ({ data: textColour }) => setTheme(Number(textColour.match(/[\d.]+/g)[1]) > 128);
    const tellHeight = () => document.body.offsetHeight && port.postMessage(document.body.offsetHeight + 1);
    new ResizeObserver(tellHeight).observe(document.body);
    tellHeight();
  });
}

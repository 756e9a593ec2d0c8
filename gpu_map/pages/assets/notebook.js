// Runs in the notebook when the frame has loaded. It tells frame.js the theme, and fits the frame to the page.
const { port1, port2 } = new MessageChannel();
const themeWatch = new MutationObserver(() => (this.isConnected ? tellTheme() : themeWatch.disconnect()));
const tellTheme = () => port1.postMessage({ textColour: getComputedStyle(this).color });
port1.onmessage = ({ data }) => (this.style.height = `${Number(data)}px`);
this.contentWindow.postMessage("notebook", "*", [port2]);
themeWatch.observe(document.body, { attributes: true });
tellTheme();

// The kernel replaces the outputs that hold the news of a followed run.
const passed = {};
const passNews = () => {
  for (const kind of ["data", "status"]) {
    const news = document.getElementById(`${this.dataset.news}-${kind}`);
    if (news && news !== passed[kind]) port1.postMessage({ [kind]: (passed[kind] = news).textContent });
  }
  if (this.isConnected) setTimeout(passNews, 500);
};
if (this.dataset.news) passNews();

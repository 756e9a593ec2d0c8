// Runs in the notebook when the frame has loaded. It tells frame.js the theme, and fits the frame to the page.
const { port1, port2 } = new MessageChannel();
const themeWatch = new MutationObserver(() => (this.isConnected ? tellTheme() : themeWatch.disconnect()));
const tellTheme = () => port1.postMessage(getComputedStyle(this).color);
port1.onmessage = ({ data }) => (this.style.height = `${Number(data)}px`);
this.contentWindow.postMessage("notebook", "*", [port2]);
themeWatch.observe(document.body, { attributes: true });
tellTheme();

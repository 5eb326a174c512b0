document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (target.matches("[data-back]")) history.back();
});

// A live page loads itself again every few seconds, but never under someone's hands.
let touched = false;
document.addEventListener("input", () => (touched = true));
const inUse = (main) =>
  touched ||
  main.querySelector("details[open]") ||
  main.querySelector("a:focus, button:focus, input:focus, select:focus, summary:focus") ||
  !getSelection().isCollapsed;

async function refresh() {
  const main = document.querySelector("main[data-live]");
  if (!main) return;
  if (!document.hidden && !inUse(main)) {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) }).catch(() => null);
    if (response?.redirected) return location.reload();
    document.getElementById("stale").hidden = Boolean(response?.ok);
    const html = response?.ok && (await response.text().catch(() => null));
    if (html && !inUse(main)) {
      main.replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("main"));
    }
  }
  setTimeout(refresh, 3000);
}
setTimeout(refresh, 3000);

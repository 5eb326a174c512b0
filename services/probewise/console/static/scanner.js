// Keeps a click, and a scanned barcode, from landing on another sample's row.

const LONGEST_STAY = 60_000; // of an ended row under the pointer, in milliseconds
const REACTION_TIME = 500;
const PAUSE_IN_TYPING = 1000;

const rows = () => [...document.querySelectorAll("[data-row]")];
const endedAt = new WeakMap();

// The server keeps the rows that are named here in their places.
document.addEventListener("htmx:configRequest", ({ detail }) => {
  const stays = (row) => {
    if (!row.matches(".ended")) return true;
    if (!endedAt.has(row)) endedAt.set(row, performance.now());
    const isRecent = performance.now() - endedAt.get(row) < LONGEST_STAY;
    const isInUse = row.matches(":focus-within") || isFilledIn($("form", row));
    return isInUse || (isRecent && $("#orders:hover"));
  };
  const shown = [...document.querySelectorAll("#orders > li")].filter(stays);
  detail.headers["Rows-Shown"] = shown.map((row) => row.dataset.row).join(" ");
});

// Rows can still move, as when a banner appears. A click that was aimed before that is refused.
let tops = new Map();
let pointer = { at: "", time: 0 };
const trustedFrom = new Map();

document.addEventListener("htmx:beforeSwap", () => {
  tops = new Map(rows().map((row) => [row.dataset.row, row.getBoundingClientRect().top]));
});
document.addEventListener("htmx:afterSwap", ({ detail }) => {
  for (const row of rows()) {
    const hasStayed = Math.abs(tops.get(row.dataset.row) - row.getBoundingClientRect().top) < 12;
    const moved = { time: performance.now(), unforeseen: isRefresh(detail) };
    if (!hasStayed) trustedFrom.set(row.dataset.row, moved);
  }
});

function notePointer(event) {
  const at = `${event.screenX} ${event.screenY}`;
  if (at !== pointer.at || event.type === "wheel") pointer = { at, time: performance.now() };
}
for (const type of ["pointermove", "pointerdown", "wheel"]) addEventListener(type, notePointer);

function refuseStaleClick(event) {
  const row = event.target.closest("[data-row]");
  const moved = row && trustedFrom.get(row.dataset.row);
  const form = event.target.closest("form");
  const isByKeyboard = event.detail === 0;
  if (!moved || isByKeyboard || !event.target.closest("a, button")) return;
  const isTooSoon = moved.unforeseen && performance.now() - moved.time < REACTION_TIME;
  if ((pointer.time > moved.time && !isTooSoon) || (form && isFilledIn(form))) return;
  event.preventDefault();
  trustedFrom.delete(row.dataset.row);
  warn("The list moved under the pointer, so nothing was done. Check the row, and click again.");
}
addEventListener("click", refuseStaleClick, true);

// What is typed outside a field is a barcode. So is what a select has no option for, and what is
// typed into a form that has been sent, which would otherwise end up split over two fields.
let burst = { text: "", time: 0 };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (!$("#barcode") || key?.length !== 1 || isCommand) return;
  const hasBeenSent = target.closest("form.htmx-request");
  if (target.matches("select") && !hasBeenSent) return checkTypedOption(event);
  if (key !== " " && (hasBeenSent || !target.matches("input"))) beginBarcode("");
});

function checkTypedOption(event) {
  const select = event.target;
  if (burst.select !== select || event.timeStamp - burst.time > PAUSE_IN_TYPING) {
    burst = { select, text: "", chosen: select.selectedIndex };
  }
  Object.assign(burst, { text: burst.text + event.key, time: event.timeStamp });
  // One letter, typed again, steps through the options that begin with it.
  const typed = burst.text.toLowerCase().replace(/^(.)\1+$/, "$1").trim();
  if ([...select.options].some((option) => option.text.toLowerCase().startsWith(typed))) return;
  event.preventDefault();
  select.selectedIndex = burst.chosen;
  beginBarcode(burst.text);
  burst = { text: "", time: 0 };
}

function beginBarcode(text) {
  $("#barcode").value = text;
  $("#barcode").focus();
}

// Takes a scanned barcode to its sample, whichever field has the focus.
//
// A scanner is a keyboard that types faster than any hand, and ends with Enter or Tab. What it has
// typed into a form is taken out again.

const LONGEST_GAP = 60; // between two keys of a scan, in milliseconds
const LONGEST_GAP_IN_A_LIST = 1000; // where an option's name tells a hand from a scanner
const REACTION_TIME = 300;
const LIKE_A_READING = /^-?(\d*[.,]\d+|[1-9]?\d{1,2})$/;

// Why a value may not be whole, or not be meant for this page. The server then asks about it.
let unsure = "";
let hasSeenScan = false; // whoever types may now have another sample in hand
let waitingBarcode = ""; // it was scanned while a form was on its way

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb === "post") detail.parameters.unsure = unsure || (hasSeenScan ? "scanned" : "");
});
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.requestConfig.verb !== "post") return;
  if (detail.xhr.status === 200) unsure = "";
  hasSeenScan ||= Boolean($(".refused [data-barcode]"));
  if (!waitingBarcode) return;
  [$("#barcode").value, waitingBarcode] = [waitingBarcode, ""];
  $("#scan").requestSubmit();
});

// Keys that come as soon as the page is ready may be the end of a value that began before.
const mayBeTyping = location.search.includes("done=scan") || performance.now() > REACTION_TIME;
let isEarlyUntil = mayBeTyping ? performance.now() + REACTION_TIME : 0;

// The keys that have come in quick succession. `before` has their fields, with what those held.
let run = { text: "", time: -Infinity, before: new Map() };

function isBarcode({ text, start, time }, field) {
  const isBeyondAHand = text.length >= 3 || (text.length === 2 && time - start < LONGEST_GAP);
  if (!field.matches("select")) return isBeyondAHand && (/\d/.test(text) || !text.includes(" "));
  // One letter, typed again, steps through the options that begin with it.
  const typed = text.toLowerCase().replace(/^(\D)\1+$/, "$1").trim();
  const isOption = [...field.options].some((each) => each.text.toLowerCase().startsWith(typed));
  return !isOption && /\d|.../.test(typed);
}

function noteCharacter({ key, target, timeStamp }) {
  run.text += key;
  if (timeStamp < isEarlyUntil) unsure = "early";
  // What is typed outside a field is a barcode. So is what is typed into a form that has been sent,
  // which would otherwise end up split over two fields.
  if (!target.matches("input, select") || target.closest("form.htmx-request")) {
    if (key === " ") return;
    $("#barcode").value = "";
    $("#barcode").focus();
  } else if (target.closest("form[hx-post]") && !run.before.has(target)) {
    run.before.set(target, target.value);
  }
}

function endRun(event) {
  const { target } = event;
  if (!(run.before.size || target.id === "barcode") || !isBarcode(run, target)) return;
  if (target.matches(".entry input") && target.value === run.text && LIKE_A_READING.test(run.text)) {
    unsure ||= "fast"; // a balance types like this too
    return;
  }
  event.preventDefault();
  event.stopPropagation();
  for (const [field, value] of run.before) field.value = value;
  if (run.before.size) $("#barcode").value = run.text;
  $("#scan").requestSubmit();
}

function noteKey(event) {
  const { key, target, timeStamp } = event;
  const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const isModifier = ["Shift", "CapsLock", "Alt", "AltGraph"].includes(key);
  if (!$("#barcode") || !key || isCommand || target.type === "password") return;
  const gap = target.matches("select") ? LONGEST_GAP_IN_A_LIST : LONGEST_GAP;
  const isNew = timeStamp - run.time > gap || event.repeat;
  if (isNew) run = { text: "", start: timeStamp, before: new Map() };
  run.time = timeStamp;
  if (key.length === 1) noteCharacter(event);
  else if (key === "Enter" || key === "Tab") endRun(event);
  if (key.length > 1 && !isModifier) startAfresh();
}

function startAfresh() {
  run.time = -Infinity;
  isEarlyUntil = 0;
}
addEventListener("keydown", noteKey, true);
addEventListener("pointerdown", startAfresh);

// From a scan on, this page is about the wrong sample. So it takes nothing more, unless it must
// stay for something that is not saved.
let lastRefusal = "";
$("#scan")?.addEventListener("submit", (event) => {
  const barcode = $("#barcode").value;
  const unsaved = [...document.querySelectorAll("form[hx-post]")].find(isFilledIn);
  const refusal = unsaved && `${barcode} ${new URLSearchParams(new FormData(unsaved))}`;
  hasSeenScan = true;
  if ($("form.htmx-request")) {
    waitingBarcode = barcode;
    return event.preventDefault();
  }
  if (!unsaved || refusal === lastRefusal) {
    $("#main").inert = true;
    return warn(`Opening ${barcode}. Escape comes back to this page.`);
  }
  event.preventDefault();
  lastRefusal = refusal;
  $("#barcode").value = "";
  warn(`What you typed is not saved. Save it, or scan ${barcode} again to leave without it.`);
});
addEventListener("keydown", ({ key }) => key === "Escape" && $("[inert]") && location.reload());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

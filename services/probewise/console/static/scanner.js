// Takes a scanned barcode to its sample, whichever field has the focus.
//
// A scanner is a keyboard that types faster than any hand, and ends with Enter. What it has typed
// into a form is taken out again.

const LONGEST_GAP = 60; // between two keys of a scan, in milliseconds
const LONGEST_GAP_IN_A_LIST = 1000; // where an option's name tells a hand from a scanner
const LIKE_A_READING = /^-?(\d*[.,]\d+|[1-9]?\d{1,2})$/;

// `before` has the fields that the keys went into, with what they held. The first run of keys
// may be the end of a scan that began on the page before.
let run = { text: "", time: performance.now(), before: new Map(), mayBeCut: true };

function isBarcode({ text, mayBeCut }, field) {
  if (field.matches("select")) {
    // One letter, typed again, steps through the options that begin with it.
    const typed = text.toLowerCase().replace(/^(\D)\1+$/, "$1").trim();
    return ![...field.options].some((option) => option.text.toLowerCase().startsWith(typed));
  }
  const areWords = text.includes(" ") && !/\d/.test(text);
  return text.length >= (mayBeCut ? 1 : 3) && !areWords;
}

function noteCharacter({ key, target }) {
  run.text += key;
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
  if (!run.before.size || !isBarcode(run, target)) return;
  if (target.matches(".entry input") && target.value === run.text && LIKE_A_READING.test(run.text)) {
    target.form.elements.scanned.value = run.text; // a balance types like this too; the server asks
    return;
  }
  event.preventDefault();
  event.stopPropagation();
  for (const [field, value] of run.before) field.value = value;
  $("#barcode").value = run.text;
  $("#scan").requestSubmit();
}

addEventListener(
  "keydown",
  (event) => {
    const { key, target, timeStamp } = event;
    const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    if (!$("#barcode") || !key || isCommand || target.type === "password") return;
    const gap = target.matches("select") ? LONGEST_GAP_IN_A_LIST : LONGEST_GAP;
    if (timeStamp - run.time > gap || event.repeat) run = { text: "", before: new Map() };
    run.time = timeStamp;
    if (key.length === 1) return noteCharacter(event);
    if (key === "Enter" || key === "Tab") endRun(event);
    if (!["Shift", "CapsLock", "Alt", "AltGraph"].includes(key)) run.time = -Infinity;
  },
  true,
);
addEventListener("pointerdown", () => (run.time = -Infinity));

let refusedBarcode = null;
addEventListener("submit", (event) => {
  const barcode = event.target.id === "scan" && $("#barcode").value;
  const unsaved = [...document.querySelectorAll("[hx-post] :is(input, select)")].find(isChanged);
  if (!barcode || !unsaved || barcode === refusedBarcode) return;
  event.preventDefault();
  refusedBarcode = barcode;
  $("#barcode").value = "";
  unsaved.focus();
  warn(`What you typed is not saved. Save it, or scan ${barcode} again to leave without it.`);
});

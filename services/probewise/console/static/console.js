// The server always sends whole pages. htmx fetches them, and Idiomorph merges them into this one.
// This file says what a merge must leave alone, and where the focus goes.

Object.assign(htmx.config, {
  allowEval: false,
  defaultSettleDelay: 0, // or a new form has the focus, and can be sent, before htmx handles it
  historyEnabled: false,
  includeIndicatorStyles: false,
  responseHandling: [{ code: "...", swap: true }], // a refused form comes back as a page too
  timeout: 60_000,
});

const $ = (selector, within = document) => within.querySelector(selector);
const isRefresh = (detail) => (detail.requestConfig ?? detail).elt.id === "live";

const isChanged = (field) =>
  field.options
    ? [...field.options].some((option) => option.selected !== option.defaultSelected)
    : field.type !== "hidden" && field.value !== field.defaultValue;
const isFilledIn = (form) =>
  form.matches(".refused") || [...form.querySelectorAll("input, select")].some(isChanged);

function warn(text) {
  const notice = Object.assign(document.createElement("p"), { className: "notice warning" });
  notice.setAttribute("role", "alert");
  notice.textContent = text;
  $("#notice").replaceChildren(notice);
}

// Nothing moves above or within a list. A part that would move it stays as it is, and what it has
// to say floats over the page.
let news = [];
function staysStill(node, next) {
  if (!node.matches?.("[data-still]") || !$("[data-row]")) return false;
  if (node.classList.toggle("outdated", node.textContent !== next.textContent)) {
    news.push(next.dataset.still);
  }
  return true;
}

// A form in use keeps its fields, and with them its record of what its user has seen.
let inUse = [];
let sentForm = null;
const holdsFormInUse = (node) => inUse.some((form) => node.contains(form));
Object.assign(Idiomorph.defaults.callbacks, {
  beforeNodeMorphed: (node, next) => !inUse.includes(node) && !staysStill(node, next),
  beforeNodeRemoved: (node) => !holdsFormInUse(node),
  beforeAttributeUpdated: (name, node) =>
    name !== "inert" && (name !== "open" || node.contains(sentForm)),
});

function formsInUse() {
  const isInUse = (form) =>
    isFilledIn(form) ||
    form.matches(".htmx-request, :has(input:focus, select:focus)") ||
    (!sentForm && form.matches("details[open] > form"));
  return [...document.forms].filter((form) => form !== sentForm && isInUse(form));
}

// All tabs use the token of the page that was loaded last, since one of them may have signed in anew.
localStorage.csrf = $("#page").dataset.csrf;
document.addEventListener("htmx:configRequest", ({ detail }) => {
  const rows = [...document.querySelectorAll("#orders > li")];
  detail.headers["CSRF-Token"] = localStorage.csrf ?? $("#page").dataset.csrf;
  detail.headers["Rows-Shown"] = rows.map((row) => row.dataset.row).join(" ");
});

// A refresh that overlaps a sent form could bring back the page from before it.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (!isRefresh(event.detail)) return $("#live") && htmx.trigger("#live", "htmx:abort");
  if (document.hidden || $("form.htmx-request, [inert]")) event.preventDefault();
});

let hadFocus = false;
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { status, responseText } = detail.xhr;
  const isOurs = responseText.includes('id="notice"'); // and not a proxy's error page
  if (isRefresh(detail)) {
    $("#signed-out").hidden = status !== 401;
    $("#unreachable").hidden = status === 401 || (isOurs && status === 200);
    detail.shouldSwap = isOurs && status === 200;
  } else if (!isOurs) {
    detail.shouldSwap = false;
    reportSilence({ detail });
  }
  sentForm = isRefresh(detail) ? null : detail.requestConfig.elt;
  hadFocus = Boolean(sentForm?.contains(document.activeElement));
  inUse = formsInUse();
  if (detail.shouldSwap && !detail.xhr.getResponseHeader("HX-Reswap")) news = [];
});

function reportSilence({ detail }) {
  if (isRefresh(detail)) $("#unreachable").hidden = false;
  else warn("Probewise did not answer, so this may not be stored. Send it again; it counts once.");
}
document.addEventListener("htmx:sendError", reportSilence);
document.addEventListener("htmx:timeout", reportSilence);

// The focus goes to what the server marks as next, or else stays near the form that was sent.
const CONTROL = ":is(input:not([type=hidden]), select, button, summary)";
let isByKeyboard = true; // going on would scroll another row under a finger
addEventListener("keydown", () => (isByKeyboard = true), true);
addEventListener("pointerdown", () => (isByKeyboard = false), true);

function focusNext() {
  const next = $(".next :is(input:not([type=hidden]), select, .primary, .tabs a)") ?? $(".next");
  next?.focus();
  next?.closest(".next").scrollIntoView({ block: "nearest" });
  return next;
}
function focusAfter(form) {
  if (form.matches(".refused")) {
    const invalid = $("[aria-invalid]", form);
    (invalid ?? $(".answer input", form) ?? $(".answer", form))?.focus();
    invalid?.select?.();
  } else if (!(isByKeyboard && focusNext()) && !form.contains(document.activeElement)) {
    const near = form.isConnected && $(CONTROL, form.closest("details") ?? form);
    (form.closest("#orders > li") || near || $("#main")).focus({ preventScroll: true });
  }
}
document.addEventListener("htmx:afterSwap", ({ detail, target }) => {
  if (target.id === "notice" || detail.xhr.getResponseHeader("HX-Reswap")) return;
  news.push(...[...document.querySelectorAll("[data-news]")].map((each) => each.dataset.news));
  $("#changed span").textContent = news.join(" ");
  $("#changed").hidden = !news.length;
  if (sentForm?.matches("[hx-get]")) history.replaceState(null, "", detail.xhr.responseURL);
  if (hadFocus) focusAfter(sentForm);
  hadFocus = false;
});
focusNext();

document.addEventListener("click", (event) => {
  const { target } = event;
  if (event.detail > 1 && target.matches("button")) event.preventDefault(); // it may be another
  if (target.matches("[data-print]")) print();
  if (target.matches("[data-renew]")) location.assign($("#live").getAttribute("hx-get"));
  if (target.matches("[data-back]")) history.back();
  if (target.matches("#notice p") && !$("[inert]")) target.remove();
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits] select")) target.form.requestSubmit();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("#notice").replaceChildren();
  if (event.key !== "Enter" || !event.target.matches("input, select")) return;
  // In a preview, Enter confirms. Browsers differ on whether it sends a form from a select.
  const button = $("button", event.target.closest(".answer") ?? event.target.form);
  if (button && event.target.matches("select, .answer input")) {
    event.preventDefault();
    button.click();
  }
});

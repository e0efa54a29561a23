// Keeps the page up to date without reloading it, so that nothing that was typed is lost.

const POLL_MS = 1200, TOAST_MS = 6000, RESTART_MS = 120_000;
const meta = (page, name) => page.querySelector(`meta[name=${name}]`)?.content;
let pollTimer, toastTimer, asked = 0, unanswered = 0;

export const post = (url, body) => fetch(url, { method: "POST", body, headers: { "X-Token": meta(document, "token") } });

export function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function toast(text, lasting = false) {
  clearTimeout(toastTimer);
  document.getElementById("toast").textContent = text;
  if (!lasting) toastTimer = setTimeout(toast, TOAST_MS, "", true);
}

export function isChanged(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  if (control.tagName === "SELECT") return control.selectedIndex !== Math.max(0, [...control.options].findIndex((one) => one.defaultSelected));
  return ["INPUT", "TEXTAREA"].includes(control.tagName) && control.value !== control.defaultValue;
}

export const isEdited = (form) => [...form.elements].some(isChanged);

async function fetchPage() {
  const response = await fetch(location.href, { headers: { "X-Asking-Again": "1" } });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// What the server sent for each part. One that has not changed since is left alone, with its open folds and its errors.
const sent = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.outerHTML]));

// Returns what to call once the form is saved as it stands now. What is typed meanwhile then still counts as an edit.
export function saving(form) {
  const states = [...form.elements].map((one) => [one, one.value, one.checked]);
  return () => {
    for (const [one, value, checked] of states) {
      if (one.type === "checkbox") one.defaultChecked = checked;
      else if (one.tagName === "SELECT") [...one.options].forEach((option) => (option.defaultSelected = option.value === value));
      else if (one.type !== "file") one.defaultValue = value;
    }
    sent.delete(form.closest("[data-part]")?.id);
  };
}

function replace(part, fresh) {
  const isInUse = (form) => isEdited(form) || form.hasAttribute("aria-busy");
  if (sent.get(part.id) === fresh.outerHTML || (part.tagName === "FORM" && isInUse(part))) return;
  sent.set(part.id, fresh.outerHTML);
  const controls = (root) => [...root.querySelectorAll("a, button, input, select, textarea, summary")];
  const active = document.activeElement, focused = controls(part).indexOf(active);
  const [folds, freshFolds] = [part, fresh].map((root) => root.querySelectorAll("details"));
  if (freshFolds.length === folds.length) folds.forEach((fold, place) => (freshFolds[place].open ||= fold.open));
  for (const form of [...part.querySelectorAll("form:not(.inline)")].filter(isInUse)) {
    [...fresh.querySelectorAll("form")].find((one) => one.getAttribute("action") === form.getAttribute("action"))?.replaceWith(form);
    form.closest("details")?.setAttribute("open", "");
  }
  part.replaceWith(fresh);
  if (focused >= 0) (active.isConnected ? active : controls(fresh)[focused] ?? controls(fresh).at(-1))?.focus({ preventScroll: true });
}

export async function refresh() {
  const number = ++asked;
  clearTimeout(pollTimer);
  try {
    const page = await fetchPage();
    if (unanswered > RESTART_MS) toast("The bot is back.");
    unanswered = 0;
    if (number !== asked) return;
    for (const part of document.querySelectorAll("[data-part]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) replace(part, fresh);
    }
  } catch {
    unanswered += POLL_MS; // for a while, it may only be restarting
    if (unanswered > RESTART_MS) toast("The bot has stopped answering. Its log will say why.", true);
  }
  pollIfWaiting();
}

function pollIfWaiting() {
  clearTimeout(pollTimer);
  if (document.querySelector("[data-waiting]")) pollTimer = setTimeout(refresh, POLL_MS);
}

export async function awaitRestart() {
  toast("The bot is restarting…", true);
  const before = meta(document, "started"), main = document.querySelector("main");
  main.inert = true;
  let started;
  for (let waited = 0; !started || started === before; waited += POLL_MS) {
    if (waited > RESTART_MS) toast("The bot has not come back yet. Its log will say why.", true);
    main.inert = waited <= RESTART_MS;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    started = await fetchPage().then((page) => meta(page, "started"), () => before);
  }
  document.querySelector("meta[name=started]").content = started;
  main.inert = false;
  toast("The bot has restarted.");
}

pollIfWaiting();

// Keeps the page up to date without reloading it, so that nothing that was typed is lost.

const POLL_MS = 1200, TOAST_MS = 6000;
const meta = (page, name) => page.querySelector(`meta[name=${name}]`)?.content;
let pollTimer, toastTimer, asked = 0;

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

export const isEdited = (form) => !form.dataset.saved && [...form.elements].some(isChanged);

async function fetchPage() {
  const response = await fetch(location.href);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// What the server sent for each part. One that has not changed since is left alone, with its open folds and its errors.
const sent = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.outerHTML]));

function replace(part, fresh) {
  const forms = [part, ...part.querySelectorAll("form")].filter((one) => one.tagName === "FORM");
  const isSame = sent.get(part.id) === fresh.outerHTML && !forms.some((form) => form.dataset.saved);
  if (isSame || forms.some((form) => isEdited(form) || form.hasAttribute("aria-busy"))) return;
  sent.set(part.id, fresh.outerHTML);
  const controls = (root) => [...root.querySelectorAll("a, button, input, select, textarea, summary")];
  const focused = controls(part).indexOf(document.activeElement), folds = [...part.querySelectorAll("details")];
  const freshFolds = fresh.querySelectorAll("details");
  if (freshFolds.length === folds.length) folds.forEach((fold, place) => (freshFolds[place].open ||= fold.open));
  part.replaceWith(fresh);
  if (focused >= 0) (controls(fresh)[focused] ?? controls(fresh).at(-1))?.focus({ preventScroll: true });
}

export async function refresh() {
  const number = ++asked;
  try {
    const page = await fetchPage();
    if (number !== asked) return;
    for (const part of document.querySelectorAll("[data-part]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) replace(part, fresh);
    }
  } catch {
    // The bot may be restarting. The next poll will tell.
  }
  pollIfWaiting();
}

function pollIfWaiting() {
  clearTimeout(pollTimer);
  if (document.querySelector("[data-waiting]")) pollTimer = setTimeout(refresh, POLL_MS);
}

export async function awaitRestart() {
  toast("The bot is restarting…", true);
  const before = meta(document, "started");
  let started;
  while (!started || started === before) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    started = await fetchPage().then((page) => meta(page, "started"), () => before);
  }
  document.querySelector("meta[name=started]").content = started;
  toast("The bot has restarted.");
}

pollIfWaiting();

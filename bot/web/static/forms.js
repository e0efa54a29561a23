// Sends forms in the background, and shows each fault beside its field.

import { awaitRestart, element, isChanged, isEdited, post, refresh, saving, toast } from "./page.js";

const UNREACHABLE = "The bot cannot be reached. Nothing that you typed is lost, so try again when it is back.";
let faults = 0;

function bodyOf(form, submitter) {
  if (!("changes" in form.dataset)) return new FormData(form, submitter);
  const body = new FormData();
  for (const one of [...form.elements].filter(isChanged)) body.append(one.name, one.type === "checkbox" ? one.checked : one.value);
  return body;
}

function clearFaults(form) {
  form.querySelectorAll(".error, .told").forEach((one) => one.remove());
  form.querySelectorAll("[aria-invalid]").forEach((one) => one.removeAttribute("aria-invalid"));
}

function showFaults(form, { error, fields = {} }) {
  const named = (name) => [...form.elements].find((one) => one.name === name && one.closest(".field"));
  const note = (text) => Object.assign(element("p", "error", text), { id: `fault-${++faults}`, role: "alert" });
  const placed = Object.keys(fields).filter(named);
  for (const name of placed) {
    const control = named(name), said = note(fields[name]);
    control.closest(".field").append(said);
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-errormessage", said.id);
    control.closest("details")?.setAttribute("open", "");
  }
  if (!placed.length || placed.length < Object.keys(fields).length) {
    if (form.matches(".inline")) toast(error);
    else form.appendChild(note(error)).scrollIntoView({ block: "nearest" });
  }
  form.querySelector("[aria-invalid]")?.focus();
}

function offer(form, name, values) {
  const old = form.elements[name], control = document.createElement(values.length ? "select" : "input");
  control.append(...values.map((value) => new Option(value, value, false, value === old.value)));
  old.replaceWith(Object.assign(control, { id: old.id, name }));
  control.focus();
}

async function send(form, url, body) {
  form.setAttribute("aria-busy", "true");
  const noteSaved = saving(form);
  let answer;
  try {
    answer = await (await post(url, body)).json();
  } catch {
    answer = { error: UNREACHABLE };
  }
  if (answer.restarts) await awaitRestart();
  form.removeAttribute("aria-busy");
  if (!(answer.error || answer.stay)) noteSaved();
  for (const [name, value] of Object.entries(answer.set ?? {})) form.elements[name].value = value;
  if (answer.error) return showFaults(form, answer);
  for (const [name, values] of Object.entries(answer.offers ?? {})) offer(form, name, values);
  if (answer.stay) return form.append(Object.assign(element("p", "told", answer.said), { role: "status" }));
  if (answer.go) {
    sessionStorage.setItem("said", answer.said);
    return location.assign(answer.go);
  }
  await refresh();
  if (answer.said) toast(answer.said);
}

async function sendFiles(form, files) {
  const input = form.querySelector("input");
  clearFaults(form);
  input.value = "";
  for (const file of input.multiple ? files : files.slice(0, 1)) {
    const body = new FormData();
    body.append(input.name, file);
    await send(form, form.getAttribute("action"), body);
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target, { submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const { confirm: question, ifChanged } = submitter?.dataset ?? {};
  const mustAsk = question && (!ifChanged || isChanged(form.elements[ifChanged]));
  if (form.hasAttribute("aria-busy") || (mustAsk && !confirm(question))) return;
  clearFaults(form);
  send(form, submitter?.getAttribute("formaction") ?? form.getAttribute("action"), bodyOf(form, submitter));
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-drop] input")) sendFiles(target.form, [...target.files]);
});

for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // or a file that misses its place would take the page's
    const form = event.target.closest("[data-drop]");
    form?.classList.toggle("over", kind === "dragover");
    if (form && kind === "drop") sendFiles(form, [...event.dataTransfer.files]);
  });
}

document.addEventListener("click", ({ target }) => {
  if (!target.dataset.swap) return;
  const [one, other] = target.dataset.swap.split(" ").map((id) => document.getElementById(id));
  [one.value, other.value] = [other.value, one.value];
  other.focus();
});

addEventListener("beforeunload", (event) => {
  if ([...document.querySelectorAll("form[data-guarded]")].some(isEdited)) event.preventDefault();
});

toast(sessionStorage.getItem("said") ?? "");
sessionStorage.removeItem("said");

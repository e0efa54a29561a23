// The trial chat. It lives in this page alone, and is sent whole with each message.

import { element, post, refresh } from "./page.js";

function write(bubble, text) {
  const pieces = text.split(/(\*\*[^*\n]+\*\*|\*[^*\s][^*]*\*)/);
  const marked = (piece) => element(piece.startsWith("**") ? "strong" : "em", "", piece.replaceAll("*", ""));
  bubble.replaceChildren(...pieces.map((piece, place) => (place % 2 ? marked(piece) : piece)));
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
  if (rest) yield JSON.parse(rest);
}

function explanation({ notes, stopped, seconds }) {
  const why = element("aside", "why");
  why.append(...notes.map((note) => element("p", "", note)));
  if (stopped) why.append(element("del", "", stopped));
  if (seconds) why.append(element("p", "", `It took ${seconds} s.`));
  return why;
}

for (const panel of document.querySelectorAll("[data-trial]")) {
  const log = panel.querySelector(".log"), form = panel.querySelector("form"), greeting = log.firstElementChild;
  let trial = "";
  write(greeting, greeting.textContent);

  async function exchange(body, turn, bubble) {
    for await (const line of linesOf(await post("/try", body))) {
      if (line.error) throw new Error(line.error);
      write(bubble, line.text);
      if (line.ended) {
        if (!trial) write(greeting, line.greeting);
        turn.append(explanation(line));
        return line.trial;
      }
      log.scrollTop = log.scrollHeight;
    }
    throw new Error("The bot broke off. Send it again.");
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const message = form.elements.message.value, [picture] = form.elements.picture.files;
    if (!(message.trim() || picture) || form.hasAttribute("aria-busy")) return;
    const body = new FormData(document.getElementById(panel.dataset.edits) ?? undefined);
    for (const [name, value] of Object.entries({ slug: panel.dataset.slug, trial, message })) body.append(name, value);
    const asked = element("p", "said"), turn = element("div", "turn"), bubble = element("p", "said theirs", "…");
    write(asked, message);
    if (picture) {
      body.append("picture", picture);
      asked.prepend(Object.assign(new Image(), { src: URL.createObjectURL(picture), alt: picture.name }));
    }
    turn.append(bubble);
    log.append(asked, turn);
    log.scrollTop = log.scrollHeight;
    form.reset();
    form.setAttribute("aria-busy", "true");
    const progress = setTimeout(refresh, 1500); // the model may have to be downloaded first
    try {
      trial = await exchange(body, turn, bubble);
    } catch (error) {
      bubble.classList.add("failed");
      bubble.textContent = error instanceof TypeError ? "The bot cannot be reached." : error.message;
      form.elements.message.value ||= message;
    }
    clearTimeout(progress);
    form.removeAttribute("aria-busy");
    log.scrollTop = log.scrollHeight;
  });

  panel.querySelector("[data-again]").addEventListener("click", () => {
    if (form.hasAttribute("aria-busy")) return;
    trial = "";
    log.replaceChildren(greeting);
  });
}

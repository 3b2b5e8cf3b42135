// The forms that add and change a deployment. All of them also work without this.

const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

async function follow(list) {
  for (let wait = 200; !list.dataset.progress; wait = Math.min(wait * 1.3, 2000)) {
    await pause(wait);
    const response = await fetch(location.href).catch(() => null);
    if (!response || response.status >= 500) continue;
    if (response.redirected) return location.replace(response.url);
    const next = (await parse(response)).querySelector("[data-progress]");
    if (!next) return location.reload();
    if (next.outerHTML !== list.outerHTML) {
      list.replaceWith(next);
      list = next;
    }
  }
  location.replace(list.dataset.progress);
}

// The draft keeps what is typed. Secrets stay in the page until the form is sent.
let unsaved = null;
let timer;

function save() {
  const form = unsaved;
  unsaved = null;
  clearTimeout(timer);
  if (!form) return;
  const isPlain = ([name]) => !form.elements.namedItem(name).closest?.("[data-secret], [type=file], .setup-new");
  const fields = [...new FormData(form)].filter(([name]) => !name.startsWith("connection.")).filter(isPlain);
  const body = new URLSearchParams(fields);
  const keepalive = String(body).length < 60_000;
  fetch(form.dataset.save, { method: "POST", body, keepalive }).catch(() => (unsaved ??= form));
}

document.addEventListener("input", ({ target }) => {
  if (!target.form?.dataset.save) return;
  unsaved = target.form;
  clearTimeout(timer);
  timer = setTimeout(save, 500);
});
document.addEventListener("change", save);
document.addEventListener("visibilitychange", save);
addEventListener("pagehide", save);

// Each field says what it takes when it is empty, and that follows the files that are ticked.
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[type=checkbox][name=var_files]")) return;
  for (const origin of target.form.querySelectorAll("[data-file]")) {
    if (origin.dataset.file === target.value) origin.classList.toggle("unread", !target.checked);
  }
  for (const field of target.form.querySelectorAll("[data-follows]")) {
    const read = field.closest(".setup-variable").querySelectorAll(".setup-origin:not(.unread)");
    field.placeholder = [...read].at(-1)?.dataset.value || " ";
  }
});

document.addEventListener("click", ({ target }) => {
  const area = target.dataset?.fill && document.getElementById(target.dataset.fill);
  if (!area) return;
  area.value = target.parentElement.querySelector("[data-skeleton]").textContent;
  area.rows = Math.min(area.value.split("\n").length + 1, 20);
  area.focus();
  area.dispatchEvent(new Event("input", { bubbles: true }));
});

// A one-line field would drop the line ends of a pasted key or script.
function lengthen(input) {
  const area = document.createElement("textarea");
  for (const { name, value } of input.attributes) if (name !== "type") area.setAttribute(name, value);
  area.value = input.value;
  area.rows = 5;
  input.replaceWith(area);
  return area;
}

document.addEventListener("paste", (event) => {
  const input = event.target;
  const text = event.clipboardData.getData("text");
  if (!input.matches(".setup-variable > input") || !text.trim().includes("\n")) return;
  event.preventDefault();
  const { selectionStart, selectionEnd } = input;
  const area = lengthen(input);
  area.setRangeText(text, selectionStart, selectionEnd, "end");
  area.focus();
  area.dispatchEvent(new Event("input", { bubbles: true }));
});

// The server never sends a secret back, so a refused form takes them from the one it replaces.
function carryOver(form, next) {
  for (const old of form.querySelectorAll("input[type=password], input[type=text], input:not([type]), select[data-secret], textarea")) {
    let field = next.elements.namedItem(old.name);
    if (!(field instanceof Element) || old.name === "var_files" || field.value || !old.value || field.closest(".setup-choice:not(:has([data-invalid])) .setup-new")) continue;
    if (old.value.includes("\n") && field.matches("input")) field = lengthen(field);
    field.value = old.value;
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-setup]")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  unsaved = null;
  const button = form.querySelector("button.primary");
  button.textContent = button.dataset.busy ?? button.textContent;
  const data = new FormData(form);
  const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  const response = await fetch(form.getAttribute("action"), { method: "POST", body }).catch(() => null);
  if (response?.redirected) return location.assign(response.url);
  const page = response && (await parse(response));
  const next = page?.querySelector("form[data-setup]");
  if (!next) return form.submit(); // the browser shows whatever this is
  document.querySelector("main").replaceWith(page.querySelector("main"));
  carryOver(form, next);
  const first = next.querySelector("[aria-invalid], [data-invalid]") ?? next.querySelector("[role=alert]");
  first?.focus({ preventScroll: true });
  first?.scrollIntoView({ block: "center" });
});

// Coming back must not show a form that is still busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const progress = document.querySelector("[data-progress]");
if (progress) follow(progress);

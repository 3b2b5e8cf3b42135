// Live updates for the pages of Runs, which also work without them.

async function load(url) {
  const response = await fetch(url);
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Each answer has a new key for its forms, which is no reason to replace them.
  const key = document.querySelector("[name=_once]")?.value;
  if (key) for (const field of page.querySelectorAll("[name=_once]")) field.value = key;
  return page;
}

function swap(part, fresh) {
  const selection = getSelection();
  const inUse = !selection.isCollapsed && part.contains(selection.anchorNode);
  if (!fresh || inUse || fresh.innerHTML === part.innerHTML) return;
  const atEnd = part.scrollHeight - part.scrollTop - part.clientHeight < 24;
  const top = part.scrollTop;
  const focused = part.contains(document.activeElement) && document.activeElement.href;
  part.replaceChildren(...fresh.childNodes);
  part.scrollTop = atEnd ? part.scrollHeight : top;
  [...part.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
}

// Reloading would cancel a link or a form that someone has just used.
let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));

// A new stage brings other actions, so the whole page is loaded for it.
async function follow({ follow: url, home, stage }) {
  for (let pause = 500; ; ) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) continue;
    const began = performance.now();
    const page = await load(url).catch(() => null);
    pause = page ? Math.max(1000, 4 * (performance.now() - began)) : 5000;
    if (!page || isLeaving) continue;
    if (page.querySelector("[data-stage]")?.dataset.stage !== stage) {
      return location.pathname === home ? location.reload() : location.replace(home);
    }
    for (const part of document.querySelectorAll("[data-live]")) {
      swap(part, page.getElementById(part.id));
    }
  }
}

function foldAll(button) {
  const labels = { true: button.textContent, false: button.dataset.other };
  const items = () => [...document.querySelectorAll(`#${button.dataset.fold} > details`)];
  const anyOpen = () => items().some((item) => item.open);
  const relabel = () => (button.textContent = labels[anyOpen()]);
  button.addEventListener("click", () => {
    const open = !anyOpen();
    for (const item of items()) item.open = open;
  });
  document.addEventListener("toggle", relabel, true);
  relabel();
  button.hidden = false;
}

for (const log of document.querySelectorAll("#log")) log.scrollTop = log.scrollHeight;
for (const part of document.querySelectorAll("[data-follow]")) follow(part.dataset);
document.querySelectorAll("[data-fold]").forEach(foldAll);

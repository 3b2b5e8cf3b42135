// Brings parts of a page up to date by asking the server for the page again.

// Each answer marks its forms anew, which must not count as a change.
const asOurs = (html) => html.replace(/(name="_once" value=")[^"]*/g, `$1${document.querySelector("[name=_once]").value}`);

const parse = async (url) => {
  const response = await fetch(url);
  return response.ok ? new DOMParser().parseFromString(asOurs(await response.text()), "text/html") : null;
};

// A form with data-filters="ID" narrows that element while someone types.
for (const form of document.querySelectorAll("form[data-filters]")) {
  let timer, turn = 0;
  const filter = async () => {
    const mine = ++turn;
    const given = [...new FormData(form)].filter(([, value]) => value);
    const url = new URL(form.getAttribute("action") ?? "", location).pathname + (given.length ? `?${new URLSearchParams(given)}` : "");
    const page = await parse(url).catch(() => null);
    if (mine !== turn) return;
    const fresh = page?.getElementById(form.dataset.filters);
    if (!fresh) return form.submit();
    document.getElementById(fresh.id).replaceWith(fresh);
    history.replaceState(null, "", url);
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(filter, 150);
  });
}

// Parts with data-refresh="soon" follow a Run that is at work, unless someone is using them.
const isInUse = (part) => part.contains(document.activeElement) || part.querySelector("details[open]");
const follow = async () => {
  const url = location.href;
  if (!document.hidden && document.querySelector("[data-refresh=soon]")) {
    const page = await parse(url).catch(() => null);
    for (const part of url === location.href ? document.querySelectorAll("[data-refresh]") : []) {
      const fresh = page?.getElementById(part.id);
      if (fresh && !isInUse(part) && !fresh.isEqualNode(part)) part.replaceWith(fresh);
    }
  }
  setTimeout(follow, 2000);
};
setTimeout(follow, 2000);

// A menu closes on Escape, and on a click elsewhere.
const openMenu = () => document.querySelector(".more[open]");
addEventListener("click", ({ target }) => target.closest(".more") || openMenu()?.removeAttribute("open"));
addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  openMenu()?.querySelector("summary").focus();
  openMenu()?.removeAttribute("open");
});

// Conveniences for the Workspace, token and reference pages. Each page works without them.

// A page that answers a form: reloading it should not send the form again.
const answered = document.querySelector("[data-address]");
if (answered) history.replaceState(null, "", answered.dataset.address);

for (const button of document.querySelectorAll("[data-copy]")) {
  const input = document.getElementById(button.dataset.copy);
  const label = button.textContent;
  input.addEventListener("focus", () => input.select());
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", () =>
    navigator.clipboard.writeText(input.value).then(
      () => (button.textContent = button.dataset.copied),
      () => input.focus(),
    ),
  );
  button.addEventListener("blur", () => (button.textContent = label));
}

document.querySelector("[data-sift]")?.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of document.querySelectorAll("[data-words]")) {
    row.hidden = !words.every((word) => row.dataset.words.includes(word));
  }
});

for (const node of document.querySelectorAll("[data-node]")) {
  const lines = document.querySelectorAll(`[data-ends~="${node.dataset.node}"]`);
  for (const [event, lit] of Object.entries({ pointerenter: true, focus: true, pointerleave: false, blur: false })) {
    node.addEventListener(event, () => lines.forEach((line) => line.classList.toggle("lit", lit)));
  }
}

// What a rule covers and will do. Only the named fields are sent: a channel's address is a secret.
for (const view of document.querySelectorAll("[data-preview]")) {
  const form = view.closest("form");
  const names = view.dataset.fields.split(" ");
  let timer;
  const show = async (mine) => {
    const query = new URLSearchParams([...new FormData(form)].filter(([name]) => names.includes(name)));
    const html = await fetch(`${view.dataset.preview}?${query}`, { redirect: "error" })
      .then((answer) => (answer.ok ? answer.text() : ""))
      .catch(() => ""); // nothing is better than what was true of another rule
    if (mine === timer) view.innerHTML = html;
  };
  form.addEventListener("input", ({ target }) => {
    if (!names.includes(target.name)) return;
    clearTimeout(timer);
    timer = setTimeout(() => show(timer), 150);
  });
}

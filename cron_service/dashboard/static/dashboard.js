// Keeps the page current, and posts its forms without leaving it.

const REFRESH_MS = 2000;
const GIVE_UP_MS = 30000;
const TOAST_MS = 6000;
const main = document.querySelector("main");
const live = document.querySelector("#live");
const toast = document.querySelector("#toast");

// Changes only what differs, so that focus, typing and open sections survive.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("details[open]:has(form)")) return; // Someone is filling it in.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "disabled" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // Matched by id, so that a button under the pointer never comes to mean another lane.
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((n) => n.nodeName === child.nodeName && idOf(n) === idOf(child));
    if (index < 0) return child;
    const [kept] = unused.splice(index, 1);
    morph(kept, child);
    return kept;
  });
  unused.forEach((node) => node.remove());
  children.forEach((child, at) => {
    if (old.childNodes[at] !== child) old.insertBefore(child, old.childNodes[at] ?? null);
  });
}

// Not `node.id`, which a form's field named "id" hides.
function idOf(node) {
  return node.getAttribute?.(node.nodeName === "OPTION" ? "value" : "id");
}

// The control that the mouse rests on. Nothing may move then, or a click would land on another.
let pointedAt = null;
document.addEventListener("pointermove", (event) => {
  const control = event.pointerType === "mouse" && event.target.closest("main :is(a, button, summary, .pick)");
  pointedAt = control || null;
});
// Someone who turns to the keyboard has left the mouse where it happened to be.
for (const name of ["pointerout", "keydown"]) document.addEventListener(name, () => (pointedAt = null));

const rowBoxes = () => [...main.querySelectorAll("input[name=seq]")];
const selectedCount = () => rowBoxes().filter((box) => box.checked).length;

function showSelection() {
  const all = main.querySelector("#select-all");
  if (!all) return;
  const count = selectedCount();
  all.checked = count > 0 && count === rowBoxes().length;
  all.indeterminate = count > 0 && !all.checked;
  main.querySelector("#selection output").value = count ? `${count} selected` : "";
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") rowBoxes().forEach((box) => (box.checked = target.checked));
  showSelection();
});
// Going back to a page restores its checkboxes.
addEventListener("pageshow", showSelection);

// Why the page must stay as it is for now, if it must.
function obstacle() {
  if (live.ariaPressed !== "true") return "Frozen";
  if (pointedAt?.isConnected || !getSelection().isCollapsed || selectedCount()) return "Held still";
  return null;
}

function label(text, failed = false) {
  live.textContent = text;
  live.classList.toggle("bad", failed);
}

// It keeps its height until the next full refresh, so that nothing below it moves.
function updateVerdict(page) {
  const [old, fresh] = [main, page].map((root) => root.querySelector(".verdict"));
  if (!old || !fresh) return;
  const { height } = getComputedStyle(old);
  morph(old, fresh);
  Object.assign(old.style, { height, overflow: "hidden" });
}

let latestRefresh = 0;

// `acted` is the form that was just posted, whose outcome is shown whatever the obstacle.
async function refresh(acted) {
  const number = ++latestRefresh;
  const slow = setTimeout(() => label("Out of date", true), 2 * REFRESH_MS);
  const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(GIVE_UP_MS) };
  const response = await fetch(location.href, options).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => null));
  clearTimeout(slow);
  if (number !== latestRefresh) return;
  if (response?.status === 401) location.reload();
  if (!text) return label("Out of date", true);
  label(obstacle() ?? "Live");
  if (obstacle() && !acted) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  const focused = document.activeElement;
  document.title = page.title;
  // With the mouse still on the button, only its own card or row changes, and the headline.
  const item = acted?.contains(pointedAt) && acted.closest("article[id], tr[id]");
  const fresh = item && page.getElementById(item.id);
  if (fresh) {
    morph(item, fresh);
    updateVerdict(page);
  } else morph(main, page.querySelector("main"));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

async function keepCurrent() {
  try {
    if (obstacle()) label(obstacle());
    else if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepCurrent, REFRESH_MS);
  }
}

let toastTimer;
function say(text, failed) {
  toast.textContent = text;
  toast.className = failed ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), failed ? 2 * TOAST_MS : TOAST_MS);
}

async function post(form, url) {
  const body = new URLSearchParams(new FormData(form));
  const answer = await fetch(url, { method: "POST", body, headers: { Accept: "application/json" } })
    .then((response) => response.json())
    .catch(() => ({ error: "Paceline did not answer. Check whether that took effect." }));
  say(answer.error ?? answer.message, "error" in answer);
  if ("error" in answer) return;
  form.closest("details")?.removeAttribute("open");
  await refresh(form);
  form.reset();
  showSelection();
}

// The second click of a double click is dropped, since by then Pause may have become Resume.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form.action button")) event.preventDefault();
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || "native" in form.dataset) return;
  event.preventDefault();
  const button = event.submitter ?? form.querySelector("button");
  let question = button.dataset.confirm ?? form.dataset.confirm;
  if (form.matches("#selection")) {
    const count = selectedCount();
    if (!count) return say("Select some jobs first.", true);
    question = question.replace("selected jobs", count > 1 ? `${count} selected jobs` : "selected job");
  }
  if (question && !confirm(question)) return;
  button.disabled = true;
  try {
    await post(form, button.getAttribute("formaction") ?? form.action);
  } finally {
    button.disabled = false;
    if (document.activeElement === document.body) {
      (button.checkVisibility() ? button : main).focus({ preventScroll: true });
    }
  }
});

document.addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// The link that `paceline up` prints has its key in the fragment, which no server or log sees.
function signInFromLink() {
  const form = document.querySelector("#signin");
  if (!form || location.pathname !== "/signin" || location.hash.length < 20) return;
  form.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", "/signin");
  form.submit();
}
addEventListener("hashchange", signInFromLink);
signInFromLink();

if (live && "live" in main.dataset) {
  live.hidden = false;
  live.addEventListener("click", () => {
    live.ariaPressed = String(live.ariaPressed !== "true");
    if (obstacle()) label(obstacle());
    else refresh();
  });
  setTimeout(keepCurrent, REFRESH_MS);
}

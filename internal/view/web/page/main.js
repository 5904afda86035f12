import { cards } from "./cards.js";
import { badge, el, link, nameOf, number } from "./dom.js";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const dialog = document.querySelector("dialog");
const page = { data: null, filter: "", shown: new Map(), open: new Set(), fits: (text) => text.toLowerCase().includes(page.filter) };

// The token, or a code that is exchanged for it, comes in the fragment, which no server or log sees, and does not stay in the history.
async function takeToken() {
  const { token, code } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!token && !code) return;
  const response = code && (await fetch("sign-in", { method: "POST", body: code }));
  if (token || response.ok) sessionStorage.setItem("token", token ?? (await response.text()));
  history.replaceState(null, "", location.pathname);
}

async function ask(path, headers) {
  const response = await fetch(path, { headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}`, ...headers }, signal: AbortSignal.timeout(40_000) });
  if (response.status >= 400) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

function load(data) {
  page.data = data;
  page.rows = (data.tables ?? []).flatMap(({ kind, rows }) => rows.map(([namespace, name, state, message, ...facts]) => (
    { kind, namespace, name, state, message, facts, text: [kind, nameOf({ namespace, name }), state, message, ...facts].join(" ") })));
  page.byKind = Map.groupBy(page.rows, (row) => row.kind);
  page.placements = (data.placements ?? []).map((placement) => ({ ...placement, chosen: new Set(placement.clusters) }));
  const tags = [...(data.hosts ?? []).flatMap((host) => (host.sites ?? []).map((site) => site.geoTag)), ...Object.values(data.geoTags)];
  page.tags = [...new Set(tags.filter(Boolean).map((tag) => tag.toLowerCase()))].sort();
  const byState = Map.groupBy(page.rows, (row) => row.state);
  byId("summary").replaceChildren(...["Ready", "Waiting", "Pending", "Failed"].filter((state) => byState.has(state))
    .map((state) => badge(state, `${number(byState.get(state).length)} ${state.toLowerCase()}`)));
}

// place tells an element from others that lead to the same object, so that a redraw can give the focus back.
const place = (node) => node?.dataset?.key && `${node.closest("section")?.ariaLabel} ${node.dataset.key}`;

function focusOn(wanted) {
  if (!wanted) return;
  const nodes = [...main.querySelectorAll("[data-key]")];
  const found = nodes.find((node) => place(node) === wanted) ?? nodes.find((node) => wanted.endsWith(node.dataset.key));
  (found ?? byId("filter")).focus({ preventScroll: true });
}

function draw() {
  if (!page.data) return;
  const focused = place(document.activeElement);
  const scrolled = [...main.querySelectorAll(".scroll")].map((node) => node.scrollLeft);
  main.replaceChildren(...cards(page));
  main.querySelectorAll(".scroll").forEach((node, i) => { if (scrolled[i]) node.scrollLeft = scrolled[i]; });
  focusOn(focused);
}

const explained = { key: null, opener: null, text: null };

async function explain() {
  const key = explained.key;
  const [kind, namespace, name] = JSON.parse(key);
  const text = await ask(`api/explain?${new URLSearchParams({ kind, namespace, name })}`).then((response) => response.text(), (error) => JSON.stringify({ error: error.message }));
  if (key !== explained.key || text === explained.text) return;
  explained.text = text;
  const { chain = [], detail, error } = JSON.parse(text);
  const hasOwn = (step) => !["Pod", "PersistentVolumeClaim"].includes(step.kind);
  const steps = chain.map((step, i) => el("li", null,
    el("div", { class: "bar" }, el("span", null, i > 0 && el("small", null, "waits for "), `${step.kind} `, i > 0 && hasOwn(step) ? link(step) : el("b", null, nameOf(step))), badge(step.state)),
    el("p", null, step.message)));
  byId("explanation").replaceChildren(error ? el("p", null, error) : el("ol", null, steps), detail ? el("pre", { tabindex: 0 }, detail) : "");
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-key]");
  if (event.target === dialog || event.target.id === "close") dialog.close();
  if (!button) return;
  const { key, more, fold } = button.dataset;
  if (more) {
    page.shown.set(key.slice("more ".length), Number(more) + 50);
  } else if (fold) {
    if (!page.open.delete(fold)) page.open.add(fold);
  } else {
    Object.assign(explained, { key, text: null, opener: dialog.open ? explained.opener : place(button) });
    byId("subject").textContent = `Why ${JSON.parse(key)[2]} is as it is`;
    byId("explanation").replaceChildren(el("p", null, "Asking…"));
    if (dialog.open) byId("close").focus(); else dialog.showModal();
    explain();
    return;
  }
  draw();
});
// The browser gives the focus back by itself, unless a redraw has replaced the opener.
dialog.addEventListener("close", () => {
  if (document.activeElement === document.body || dialog.contains(document.activeElement)) focusOn(explained.opener);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter") && !dialog.open) {
    event.preventDefault();
    byId("filter").focus();
  }
});
byId("filter").addEventListener("input", (event) => {
  // Some keyboards deliver the shortcut itself to the field.
  if (event.target.value === "/") event.target.value = "";
  page.filter = event.target.value.trim().toLowerCase();
  page.shown.clear();
  draw();
});

function setLink(state, text) {
  if (byId("link").textContent !== text) Object.assign(byId("link"), { className: state, textContent: text });
}

for (let tag = ""; ; await new Promise((wake) => setTimeout(wake, 1000))) {
  if (document.hidden && page.data) continue;
  try {
    await takeToken();
    const response = await ask("api/overview", { "If-None-Match": tag });
    if (response.status === 200) {
      load(await response.json());
      tag = response.headers.get("ETag");
      draw();
      if (dialog.open) await explain();
    }
    setLink("Ready", "Live");
  } catch (error) {
    setLink("Failed", error.status === 401 ? "No access" : "Out of date");
    byId("link").title = error.message;
    if (error.status === 401) {
      [page.data, tag] = [null, ""];
      main.replaceChildren(el("section", { class: "wide" }, el("h2", null, "This page needs you to sign in"), el("p", null, "Run berth page, and open the last link that it has printed. Each link works once.")));
    }
  }
}

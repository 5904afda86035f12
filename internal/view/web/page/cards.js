import { badge, bar, el, link, nameOf, number, swatch, table } from "./dom.js";

// A card draws only its first rows, which keeps the page quick however much there is.
function some(page, key, items, first) {
  const count = page.shown.get(key) ?? first;
  const rest = items.length - count;
  const more = rest > 0 && el("button", { type: "button", class: "more", "data-key": `more ${key}`, "data-more": count }, `Show more (${number(rest)} left)`);
  return [items.slice(0, count), more];
}

function card(title, note, width, ...content) {
  return el("section", { class: width, "aria-label": title }, el("h2", null, title, el("small", null, note)), ...content);
}

const matching = (page, rows) => rows.filter((row) => page.fits(row.text));
const rowsOf = (page, kind) => matching(page, page.byKind.get(kind) ?? []);
const colourOf = (page, tag) => page.tags.indexOf(tag.toLowerCase()) % 6;

function sites(page) {
  const rows = rowsOf(page, "ManagedCluster");
  const [shown, more] = some(page, "sites", rows, 12);
  return rows.length > 0 && card("Sites", number(rows.length), "wide", el("div", { class: "sites" }, shown.map((row) => {
    const tag = page.data.geoTags[row.name];
    const placed = page.placements.filter((placement) => placement.chosen.has(row.name)).length;
    return el("article", { class: row.state },
      el("div", { class: "bar" }, link(row), badge(row.state)),
      el("p", { class: "facts" }, tag && el("span", null, swatch(colourOf(page, tag)), tag), `${number(placed)} placement${placed === 1 ? "" : "s"}`),
      el("p", null, row.message), row.facts[0] && el("p", { class: "taints" }, `Tainted: ${row.facts[0].replaceAll("cluster.open-cluster-management.io/", "")}`));
  })), more);
}

function traffic(page) {
  const hosts = (page.data.hosts ?? []).filter((host) => page.fits(host.host));
  const [shown, more] = some(page, "traffic", hosts, 6);
  return hosts.length > 0 && card("Traffic", "each site's share of the answers", "", shown.map((host) => {
    const parts = (host.sites ?? []).map((site) => ({
      size: site.share, colour: colourOf(page, site.geoTag), why: site.why,
      label: `${site.geoTag} ${Math.round(site.share * 100)}%${site.health === "Healthy" ? "" : ` · ${site.health}`}`,
    }));
    return el("div", { class: "host" }, link(host.from, host.host), bar(parts),
      el("p", { class: "facts" }, parts.map((part) => el("span", { title: part.why }, swatch(part.colour), part.label))));
  }), more);
}

const phaseColours = { Available: 1, Reserved: 0, Released: 2, Parked: 3, Error: 4 };

function servers(page) {
  const rows = rowsOf(page, "Server");
  const phaseOf = (row) => row.facts[0] || "Initial";
  const parts = [...Map.groupBy(rows, phaseOf)].sort(([a], [b]) => a.localeCompare(b))
    .map(([phase, own]) => ({ size: own.length, colour: phaseColours[phase] ?? 5, label: `${phase} ${number(own.length)}` }));
  const [shown, more] = some(page, "servers", rows, 4);
  return rows.length > 0 && card("Servers", number(rows.length), "", bar(parts),
    el("p", { class: "facts" }, parts.map((part) => el("span", null, swatch(part.colour), part.label))),
    table(["Server", "Phase", "Power", "Detail"], shown.map((row) => [link(row), phaseOf(row), row.facts[1] || "–", row.message])), more);
}

function grid(page) {
  const all = page.byKind.get("ManagedCluster")?.map((row) => row.name) ?? [...new Set(page.placements.flatMap((p) => p.clusters))].sort();
  const named = all.filter(page.fits);
  const placements = page.placements.filter((p) => page.fits(nameOf(p)) || named.some((name) => p.chosen.has(name)));
  const [rows, more] = some(page, "grid", placements, 10);
  // Of many clusters, those that these rows have chosen say most.
  const wanted = named.length > 0 ? named : all;
  const isChosen = (name) => rows.some((p) => p.chosen.has(name));
  const [columns, further] = some(page, "columns", wanted.length > 16 ? wanted.filter(isChosen) : wanted, 16);
  if (further) further.textContent = further.textContent.replace("more", "more clusters");
  const cell = (chosen) => el("span", { class: chosen ? "dot on" : "dot", role: "img", "aria-label": chosen ? "chosen" : "not chosen" });
  return placements.length > 0 && card("Placements", "the clusters that each has chosen", columns.length > 6 ? "wide" : "",
    table(["Placement", ...columns.map((name) => link({ kind: "ManagedCluster", name }))], rows.map((p) => [link(p), ...columns.map((name) => cell(p.chosen.has(name)))]), "grid"), more, further);
}

function databases(page) {
  const members = new Map((page.data.databases ?? []).map((database) => [nameOf(database), database.members]));
  const rows = rowsOf(page, "PerconaServerMySQL");
  const [shown, more] = some(page, "databases", rows, 4);
  return rows.length > 0 && card("Databases", number(rows.length), "", shown.map((row) => {
    const own = members.get(nameOf(row)) ?? [];
    const lag = (member) => (member.lagSeconds == null ? "–" : `${member.lagSeconds.toFixed(1)} s`);
    return el("div", { class: "host" }, el("div", { class: "bar" }, link(row), badge(row.state)), own.length === 0 ? el("p", null, row.message)
      : table(["Member", "Role", "Lag"], own.map((member) => [member.pod, badge(member.role === "primary" ? "primary" : "plain", member.role), lag(member)])));
  }), more);
}

const urgency = ["Failed", "Waiting", "Pending"];

function attention(page) {
  const rows = matching(page, page.rows.filter((row) => row.state !== "Ready")).sort((a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state));
  const [shown, more] = some(page, "attention", rows, 5);
  return rows.length > 0 && card("Not ready", number(rows.length), "wide",
    table(["Object", "Kind", "State", "Why"], shown.map((row) => [link(row), row.kind, badge(row.state), row.message])), more);
}

function objects(page) {
  const groups = (page.data.tables ?? []).map(({ title, kind, facts }) => {
    const rows = rowsOf(page, kind);
    const isOpen = page.open.has(kind) || page.filter !== "";
    const [shown, more] = some(page, `all ${kind}`, rows, 20);
    return rows.length > 0 && el("div", { class: "group" },
      el("button", { type: "button", class: "fold", "data-key": `fold ${kind}`, "data-fold": kind, "aria-expanded": isOpen }, title, el("small", null, number(rows.length))),
      isOpen && table(["Name", ...(facts ?? []), "State", "Detail"], shown.map((row) => [link(row), ...row.facts.map((fact) => fact || "–"), badge(row.state), row.message])), isOpen && more);
  }).filter(Boolean);
  const nothing = page.filter ? "Nothing matches the filter." : "Nothing is declared yet. Add objects with berth apply -f PATH.";
  return card("All objects", "", "wide", groups.length > 0 ? el("div", { class: "groups" }, groups) : el("p", null, nothing));
}

export const cards = (page) => [sites, traffic, grid, servers, databases, attention, objects].map((draw) => draw(page)).filter(Boolean);

// Everything on the page is made here, from nodes and text. No string is ever parsed as markup.
export function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes ?? {})) node.setAttribute(key, value);
  node.append(...children.flat().filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export const nameOf = (ref) => (ref.namespace ? `${ref.namespace}/${ref.name}` : ref.name);
export const number = (n) => n.toLocaleString("en");
export const badge = (state, text = state) => el("span", { class: `badge ${state}` }, text);

// link opens an object's explanation.
export function link(ref, text = nameOf(ref)) {
  return el("button", { type: "button", class: "link", "data-key": JSON.stringify([ref.kind, ref.namespace ?? "", ref.name]) }, text);
}

export function table(headings, rows, className = "") {
  return el("div", { class: `scroll ${className}` }, el("table", null,
    el("thead", null, el("tr", null, headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", null, rows.map((cells) => el("tr", null, cells.map((cell) => el("td", null, cell)))))));
}

// bar takes parts with a size, a colour's number and a label.
export function bar(parts) {
  const pieces = parts.filter((part) => part.size > 0).map((part) => {
    const piece = el("span", { class: `c${part.colour}`, title: part.label });
    piece.style.flexGrow = part.size * 100;
    return piece;
  });
  return el("div", { class: "shares", role: "img", "aria-label": parts.map((part) => part.label).join(", ") }, pieces);
}

export const swatch = (colour) => el("i", { class: `swatch c${colour}` });

// Builds the page. Strings only ever become text nodes, so nobody's text can become markup.

const SVG = "http://www.w3.org/2000/svg";
const MAX_ROWS = 500;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((it) => it || it === 0);

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

// Changes only what differs, so that focus, selection and scrolling outlast an update.
export function update(parent, children) {
  const wanted = present(children).map((it) => (it instanceof Node ? it : new Text(it)));
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) old.replaceWith(fresh);
    else if (old instanceof Text) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else {
      for (const name of old.getAttributeNames()) {
        if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      old.onclick = fresh.onclick;
      update(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const code = (text) => html("code", {}, text);
export const note = (...text) => html("p", { class: "note" }, text);
export const success = (...text) => html("p", { class: "success" }, text);
export const listing = (text) => html("pre", { tabindex: 0 }, text);
export const panel = (title, ...content) => html("section", {}, html("h2", {}, title), content);
export const columns = (...panels) => html("div", { class: "columns" }, panels);

// A message of several lines points at a place in a text, and needs its columns kept.
export const problem = (text) =>
  html(text.includes("\n") ? "pre" : "p", { class: "problem", role: "alert" }, text);

export const warning = (text) =>
  html(text.includes("\n") ? "pre" : "p", { class: "warning", role: "status" }, `Warning: ${text}`);

export const silent = (nodes) =>
  nodes?.length > 0 && problem(`No answer from ${nodes.join(", ")}, so figures here may be too low.`);

export const address = (page, name) => `#${page}/${encodeURIComponent(name)}`;
export const link = (page, name) => html("a", { href: address(page, name) }, name);

const TONES = {
  good: ["serving", "running", "active", "won"],
  bad: ["failing", "revoked", "app-down"],
};

export function badge(state) {
  const tone = Object.keys(TONES).find((it) => TONES[it].includes(state)) ?? "warn";
  return html("span", { class: `badge ${tone}` }, state);
}

export const failure = (text) => text && html("div", { class: "bad" }, text);

// Each is [name, value, remark, whether it is bad].
export function figures(...all) {
  const figure = ([name, value, remark, isBad]) =>
    html(
      "div",
      {},
      html("dt", {}, name),
      html("dd", { class: isBad ? "value bad" : "value" }, value),
      html("dd", { class: "note" }, remark),
    );
  return html("dl", { class: "figures" }, all.map(figure));
}

// `cells` maps each heading to what shows a row under it. A heading that starts with # has numbers.
export function table(rows, cells, whenEmpty) {
  if (rows.length === 0) return note(whenEmpty);
  const each = Object.entries(cells);
  const kind = (heading) => ({ class: heading.startsWith("#") && "number" });
  const heading = ([text]) => html("th", { scope: "col", ...kind(text) }, text.replace("#", ""));
  const line = (row) => html("tr", {}, each.map(([text, cell]) => html("td", kind(text), cell(row))));
  const head = html("thead", {}, html("tr", {}, each.map(heading)));
  const body = html("tbody", {}, rows.slice(0, MAX_ROWS).map(line));
  return [
    html("div", { class: "scrolls" }, html("table", {}, head, body)),
    rows.length > MAX_ROWS && note(`The first ${MAX_ROWS} of ${rows.length} are shown.`),
  ];
}

// Where an action's result or its error shows.
export function outlet() {
  const element = html("div", { class: "stack", "aria-live": "polite" });
  async function show(action) {
    try {
      element.replaceChildren(...present(await action()));
    } catch (error) {
      element.replaceChildren(problem(error.message));
    }
  }
  return { element, show };
}

// `submit` gets the value of the button that was pressed. It never runs twice at once.
export function form(submit, ...fields) {
  async function onsubmit(event) {
    event.preventDefault();
    if (element.hasAttribute("aria-busy")) return;
    element.setAttribute("aria-busy", true);
    await submit(event.submitter?.value);
    element.removeAttribute("aria-busy");
  }
  const element = html("form", { onsubmit }, fields);
  return element;
}

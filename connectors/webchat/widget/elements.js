// Elements are built by hand, and a string always becomes a text node: nothing here can turn one into markup.

const { words } = settings;

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value || value === 0) node.setAttribute(name, value === true ? "" : value);
  }
  fill(node, children);
  return node;
}

const fill = (node, ...children) => node.replaceChildren(...children.flat(Infinity).filter(Boolean));

const iconPaths = {
  chat: "M21 11.5a8.4 8.4 0 0 1-12.3 7.5L3 21l1.9-5.5A8.5 8.5 0 1 1 21 11.5z",
  close: "M6 6l12 12M18 6 6 18",
  down: "m6 9 6 6 6-6",
  send: "M12 19V5M6 11l6-6 6 6",
  attach: "m20 11-8.2 8.2a4.8 4.8 0 0 1-6.8-6.8l8.3-8.3a3.2 3.2 0 0 1 4.5 4.5l-8.2 8.3a1.6 1.6 0 0 1-2.3-2.3L15 7",
  file: "M14 3H6v18h12V7zM14 3v4h4",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
};

function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", iconPaths[name]);
  svg.append(path);
  return svg;
}

const iconButton = (name, label, onclick) => element("button", { type: "button", class: "icon " + name, "aria-label": label, title: label, onclick }, icon(name));

// The Markdown that models write. HTML stays text, and an image is a link, so that a reply can't make the browser load anything.

const deepest = 6;

function link(address, ...label) {
  const safe = /^(https?:\/\/|mailto:|tel:)/i.test(address);
  return safe ? element("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer nofollow" }, label) : label;
}

const inlineForms = new RegExp([
  /\\(?<escaped>[!-/:-@[-`{-~])/,
  /(?<ticks>`{1,3})(?<code>[^`].{0,2000}?)\k<ticks>(?!`)/,
  /!?\[(?<label>[^\]\n]{0,500})\]\(<?(?<target>(?:[^\s()<>]|\([^\s()]*\)){1,2000})>?(?: "[^"\n]*")?\)/,
  /<(?<bracketed>https?:\/\/[^\s<>]+)>/,
  // A closing bracket ends an address only if the address opened it.
  /\b(?<address>https?:\/\/(?:[^\s<>"()]*\([^\s<>"()]*\)(?![.,:;!?)\]'*_~]*[^\s<>".,:;!?)\]'*_~])|[^\s<>"]*[^\s<>".,:;!?)\]'*_~]))/,
  /\*\*(?<strong>\S(?:.{0,2000}?\S)??)\*\*(?!\*)/,
  /~~(?<struck>\S(?:.{0,2000}?\S)??)~~/,
  /(?<![\w*])\*(?<starred>[^\s*](?:.{0,1000}?[^\s*])??)\*(?![\w*])/,
  /(?<!\w)(?<lines>__?)(?<lined>[^\s_](?:.{0,1000}?[^\s_])??)\k<lines>(?!\w)/,
].map((form) => form.source).join("|"), "g");

function inline(text, depth = 0) {
  if (depth > deepest) return text;
  const inner = (part) => inline(part, depth + 1);
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(inlineForms)) {
    const found = match.groups;
    const address = found.address ?? found.bracketed;
    nodes.push(text.slice(done, match.index),
      found.escaped ??
      (found.code ? element("code", null, found.code)
        : found.target ? link(found.target, found.label ? inner(found.label) : found.target)
          : address ? link(address, address)
            : element(found.strong || found.lines === "__" ? "strong" : found.struck ? "s" : "em", null, inner(found.strong ?? found.struck ?? found.starred ?? found.lined))));
    done = match.index + match[0].length;
  }
  return [nodes, text.slice(done)];
}

const fenceLine = /^\s*(`{3,}|~{3,})[^`]*$/;
const itemLine = /^(\s*)(?:[-*+•]|(\d{1,9})[.)])\s+/;
const headingLine = /^#{1,6}\s+/;
const quoteLine = /^\s{0,3}> ?/;
const ruleLine = /^\s{0,3}(-{3,}|\*{3,}|_{3,})\s*$/;
const isTableRule = (line = "") => line.includes("|") && line.includes("-") && /^[\s|:-]+$/.test(line);
const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/).map((cell) => inline(cell.trim()));

function markdown(text, depth = 0) {
  if (depth > deepest) return element("p", { dir: "auto" }, text);
  const lines = text.split(/\r?\n/);
  const blocks = [];
  let at = 0;
  const takeWhile = (test) => {
    const start = at;
    while (at < lines.length && test(lines[at], at)) at++;
    return lines.slice(start, at);
  };
  const startsBlock = (line, i) => [fenceLine, itemLine, headingLine, quoteLine, ruleLine].some((form) => form.test(line)) || isTableRule(lines[i + 1]);

  // A list's item holds the lines that are indented under it.
  function list([, indent, number]) {
    const items = [];
    const sibling = () => {
      const next = itemLine.exec(lines[at] ?? "");
      return next && next[1].length <= indent.length + 1 && !next[2] === !number && next;
    };
    for (let item; (item = sibling());) {
      const first = lines[at++].slice(item[0].length);
      const rest = takeWhile((line) => !line.trim() || line.search(/\S/) > indent.length + 1);
      const unindented = rest.map((line) => line.slice(Math.min(item[0].length, Math.max(0, line.search(/\S/)))));
      items.push(element("li", null, markdown([first, ...unindented].join("\n"), depth + 1)));
    }
    return element(number ? "ol" : "ul", { start: number, dir: /^[^\p{L}]*[\p{sc=Arabic}\p{sc=Hebrew}]/u.test(items[0].textContent) ? "rtl" : "ltr" }, items);
  }

  while (at < lines.length) {
    const line = lines[at];
    const fence = fenceLine.exec(line)?.[1];
    if (!line.trim()) {
      at++;
    } else if (fence) { // one that is not closed yet is still being written
      at++;
      blocks.push(element("pre", { dir: "ltr", tabindex: 0 }, element("code", null, takeWhile((inside) => !inside.trim().startsWith(fence)).join("\n"))));
      at++;
    } else if (ruleLine.test(line)) {
      at++;
      blocks.push(element("hr"));
    } else if (headingLine.test(line)) {
      blocks.push(element("p", { class: "heading", dir: "auto" }, inline(lines[at++].replace(headingLine, ""))));
    } else if (quoteLine.test(line)) {
      const quoted = takeWhile((inside) => quoteLine.test(inside)).map((inside) => inside.replace(quoteLine, ""));
      blocks.push(element("blockquote", null, markdown(quoted.join("\n"), depth + 1)));
    } else if (itemLine.test(line)) {
      blocks.push(list(itemLine.exec(line)));
    } else if (isTableRule(lines[at + 1])) {
      at += 2;
      const row = (tag, source) => element("tr", null, cells(source).map((cell) => element(tag, { dir: "auto" }, cell)));
      blocks.push(element("div", { class: "table", tabindex: 0 }, element("table", null, row("th", line), takeWhile((inside) => inside.includes("|")).map((inside) => row("td", inside)))));
    } else {
      const paragraph = [lines[at++], ...takeWhile((inside, i) => inside.trim() && !startsBlock(inside, i))];
      blocks.push(element("p", { dir: "auto" }, inline(paragraph.join("\n"))));
    }
  }
  return blocks;
}

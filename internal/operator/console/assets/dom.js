// A view is a tree of h() nodes, and render() makes the document match it.
// A string always becomes a text node: nothing here can turn one into markup.

export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

const svgSpace = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

// render keeps the elements that it can, so focus, selection, typing and playback survive a redraw.
// A child with a `key` keeps its element wherever it moves. Any other is matched by its place,
// which null and false hold as empty text.
export function render(parent, children) {
  const wanted = [children].flat(Infinity).map((child) => (child?.tag ? child : String(child === false ? "" : (child ?? ""))));
  const old = [...parent.childNodes];
  const byKey = new Map(old.map((node) => [drawn.get(node)?.key, node]));
  const unused = new Set(old);
  const kept = wanted.map((view, i) => {
    const node = view.props?.key === undefined ? old[i] : byKey.get(view.props.key);
    return fits(node, view) && unused.delete(node) ? node : null;
  });
  unused.forEach(discard);

  let next = parent.firstChild;
  wanted.forEach((view, i) => {
    const node = kept[i] ?? create(parent, view);
    if (node === next) next = next.nextSibling;
    else insert(parent, node, next);
    if (view.tag) update(node, view);
    else if (node.data !== view) node.data = view;
    if (!kept[i]) view.props?.mounted?.(node);
  });
}

const fits = (node, view) => (view.tag ? node?.localName === view.tag && drawn.get(node)?.key === view.props.key : node?.nodeType === Node.TEXT_NODE);

function create(parent, view) {
  if (!view.tag) return new Text(view);
  return view.tag === "svg" || parent.namespaceURI === svgSpace ? document.createElementNS(svgSpace, view.tag) : document.createElement(view.tag);
}

// insert gives the focus back to an element that loses it by being moved.
function insert(parent, node, before) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  parent.insertBefore(node, before);
  if (focused) focused.focus({ preventScroll: true });
}

function discard(node) {
  drawn.delete(node);
  if (node instanceof HTMLDialogElement) node.close(); // which gives focus back
  node.remove();
}

function dispatch(event) {
  drawn.get(this)?.["on" + event.type]?.(event);
}

function update(element, { props, children }) {
  const before = drawn.get(element) ?? {};
  drawn.set(element, props);
  render(element, children);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "checked" || name === "indeterminate") element[name] = Boolean(value);
    else if (name === "key" || name === "mounted" || value === before[name]) continue;
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (name === "value") setValue(element, String(value ?? ""));
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

// setValue leaves a field alone that already has the value, so that its caret and its undo history stay.
function setValue(element, value) {
  if (element.value !== value || element.localName === "option") element.value = value;
}

// submitted wraps a form's handler, which gets the form's fields and the form.
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)), event.target);
};

// A view is a tree of h() nodes, and render() makes the document match it.
// A string always becomes a text node: nothing here can turn one into markup.

export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

const svgSpace = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

// render keeps the elements that it can, so focus, selection and typing survive a redraw.
// null and false hold their place as empty text. A changed `key` makes a new element.
export function render(parent, children) {
  const wanted = [children].flat(Infinity).map((child) => (child?.tag ? child : String(child === false ? "" : (child ?? ""))));
  const old = [...parent.childNodes];
  wanted.forEach((view, i) => {
    const node = old[i];
    if (!view.tag && node?.nodeType === Node.TEXT_NODE) {
      if (node.data !== view) node.data = view;
    } else if (view.tag && node?.localName === view.tag && drawn.get(node)?.key === view.props.key) {
      update(node, view);
    } else {
      create(parent, view, node);
    }
  });
  old.slice(wanted.length).forEach(discard);
}

function create(parent, view, replaced) {
  const inSVG = view.tag === "svg" || parent.namespaceURI === svgSpace;
  const node = !view.tag ? new Text(view) : inSVG ? document.createElementNS(svgSpace, view.tag) : document.createElement(view.tag);
  parent.insertBefore(node, replaced ?? null);
  if (replaced) discard(replaced);
  if (view.tag) {
    update(node, view);
    view.props.mounted?.(node);
  }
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
    else if (name === "value") element.value = value ?? "";
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

// submitted wraps a form's handler, which gets the form's fields and the form.
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)), event.target);
};

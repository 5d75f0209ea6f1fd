// What all pages share. Whatever changes state calls draw(), and the whole view is made again.

export const app = {
  // info describes the node and this browser's role; health is the resource of the op status.
  info: null,
  health: null,
  // dialog is the view of the open dialog, if any.
  dialog: null,
  // skew is how far the node's clock is ahead of the browser's.
  skew: 0,
  paint: () => {},
  route: () => {},
};

export const now = () => Date.now() + app.skew;
export const canChange = () => app.info.role === "operator";

let drawing = false;

export function draw() {
  if (drawing) return;
  drawing = true;
  queueMicrotask(() => {
    drawing = false;
    app.paint();
  });
}

export const params = () => new URLSearchParams(location.search);

// href links to a page. A list becomes a repeated parameter, and empty values are left out.
export function href(page, values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one]));
  return "./" + page + (pairs.length ? "?" + new URLSearchParams(pairs) : "");
}

export const pageName = () => location.pathname.split("/").pop();

// here links to this page with some parameters changed.
export function here(changes) {
  const query = params();
  return href(pageName(), { ...Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)])), ...changes });
}

export function go(url) {
  if (new URL(url, location).href !== location.href) history.pushState(null, "", url);
  app.route();
}

const changes = new EventTarget();

// changed makes everything on the page load again.
export const changed = () => changes.dispatchEvent(new Event("changed"));

// load returns a resource: the value or error of get(), kept fresh until signal aborts.
// every(value) gives the milliseconds until the next load, or nothing for never. A hidden tab doesn't poll.
export function load(signal, get, every = () => 0) {
  const resource = { value: undefined, error: null, loading: true, refresh };
  let timer, running, overdue;

  async function refresh() {
    clearTimeout(timer);
    running?.abort();
    const mine = (running = new AbortController());
    [resource.loading, overdue] = [true, false];
    draw();
    const outcome = await get(mine.signal).then((value) => ({ value, error: null }), (error) => ({ error }));
    if (mine.signal.aborted) return;
    Object.assign(resource, outcome, { loading: false });
    draw();
    const wait = every(resource.value);
    if (wait) timer = setTimeout(() => (document.hidden ? (overdue = true) : refresh()), wait);
  }

  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    running.abort();
  });
  changes.addEventListener("changed", refresh, { signal });
  document.addEventListener("visibilitychange", () => overdue && refresh(), { signal });
  refresh();
  return resource;
}

export function toast(text) {
  const note = document.createElement("p");
  note.textContent = text;
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), 6000);
}

export function showDialog(view) {
  app.dialog = view;
  draw();
}

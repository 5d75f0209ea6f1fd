// What all pages share. Whatever changes state calls draw(), and the whole view is made again.

export const app = {
  // info describes the node and this browser's role; health is the resource of the op status, and inbox that of the inbox's counts.
  info: null,
  health: null,
  inbox: null,
  // dialog is the view of the open dialog, if any.
  dialog: null,
  // skew is how far the node's clock is ahead of the browser's.
  skew: 0,
  paint: () => {},
  route: () => {},
};

export const now = () => Date.now() + app.skew;
export const canChange = () => app.info.role === "operator";
export const isPerson = () => app.info.role === "person";
export const canAnswer = () => canChange() || isPerson();
// myName is what this browser's user is called as an author and as an assignee.
export const myName = () => app.info.name ?? "operator";

export const phone = matchMedia("(max-width: 720px)");
phone.addEventListener("change", draw);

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

// go opens a URL. With replace, it takes the place of the present one in the history.
export function go(url, { replace } = {}) {
  if (new URL(url, location).href !== location.href) history[replace ? "replaceState" : "pushState"](null, "", url);
  app.route();
}

const changes = new EventTarget();

// changed makes everything on the page load again.
export const changed = () => changes.dispatchEvent(new Event("changed"));

// load returns a resource: the value or error of get(), kept fresh until signal aborts.
// every(value) gives the milliseconds until the next load, or nothing for never. A slow get() is repeated
// less often, so that polling takes a small share of the service's time. A hidden tab polls only with whileHidden.
export function load(signal, get, every = () => 0, { whileHidden } = {}) {
  const resource = { value: undefined, error: null, loading: true, refresh };
  let timer, running, overdue;

  async function refresh() {
    clearTimeout(timer);
    running?.abort();
    const mine = (running = new AbortController());
    [resource.loading, overdue] = [true, false];
    draw();
    const began = performance.now();
    const outcome = await get(mine.signal).then((value) => ({ value, error: null }), (error) => ({ error }));
    if (mine.signal.aborted) return;
    Object.assign(resource, outcome, { loading: false });
    draw();
    const wait = every(resource.value);
    const rest = resource.error ? 0 : Math.min(3 * (performance.now() - began), 30000);
    if (wait) timer = setTimeout(() => (document.hidden && !whileHidden ? (overdue = true) : refresh()), Math.max(wait, rest));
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

let dialogGone;

// showDialog replaces the open dialog, or with null closes it. gone is called when the new one goes in its turn.
export function showDialog(view, gone) {
  dialogGone?.();
  [app.dialog, dialogGone] = [view, gone];
  draw();
}

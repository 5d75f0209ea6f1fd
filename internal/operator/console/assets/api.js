// The HTTP API. URLs are relative, so that the console also works under a proxy's prefix.

// signals gets "unauthorized" when the browser is not, or no longer, signed in.
export const signals = new EventTarget();

async function request(method, path, { body, signal, keepalive } = {}) {
  const isFile = body instanceof Blob;
  let response;
  try {
    response = await fetch("api/v1/" + path, {
      method, signal, keepalive,
      headers: body && { "Content-Type": isFile ? body.type || "application/octet-stream" : "application/json" },
      body: isFile ? body : body && JSON.stringify(body),
    });
  } catch (cause) {
    throw new Error("chatweir does not answer. Check that it is running and that you can reach it.", { cause });
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (response.status === 401 && path !== "sign-in") signals.dispatchEvent(new CustomEvent("unauthorized", { detail: problem.reason }));
  throw Object.assign(new Error(problem.error ?? `The answer was ${response.status} ${response.statusText}.`), { status: response.status, reason: problem.reason });
}

export async function call(method, path, options) {
  const response = await request(method, path, options);
  return response.status === 204 ? null : response.json();
}

// lines posts a request, and yields each line of JSON in its answer as it arrives.
export async function* lines(path, body, signal) {
  const reader = (await request("POST", path, { body, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((text) => JSON.parse(text));
  }
}

// mayHaveArrived reports whether the service may have carried out a call that failed. Only its own refusal proves that it has not.
export const mayHaveArrived = (error) => !(error.status >= 400 && error.status < 500);

export const op = (name, request, signal) => call("POST", "ops/" + name, { body: request, signal });

// pages follows an op's cursor. A page may be empty and still have a next one.
export async function* pages(name, request, signal) {
  let cursor = request.cursor;
  do {
    const page = await op(name, { ...request, cursor }, signal);
    yield page;
    cursor = page.next;
  } while (cursor);
}

// rows collects an op's rows, until it has the most that are wanted.
export async function rows(name, request, signal, most = 1000) {
  const all = [];
  for await (const page of pages(name, request, signal)) {
    if (page.unreachable && !page.rows.length && !all.length) throw new Error(unreachable(page.unreachable));
    if (all.push(...page.rows) >= most) break;
  }
  return all;
}

export const unreachable = (partitions) =>
  `No node answered for partition ${partitions.join(", ")}, so its rows are missing. Run chatweir doctor.`;

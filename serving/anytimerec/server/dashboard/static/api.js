// Calls to the service. The key lasts as long as the tab, and travels only in a header.

const KEY = "anytimerec-key";

export const hasKey = () => KEY in sessionStorage;

/** Start afresh with this key, or with none, so that nothing read with the last one stays on the page. */
export function useKey(key) {
  if (key) sessionStorage.setItem(KEY, key);
  else sessionStorage.removeItem(KEY);
  location.reload();
}

export async function call(path, request = {}) {
  const headers = { "content-type": "application/json" };
  if (hasKey()) headers.authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(request) }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (reply.ok) return reply.json();
  if (reply.status === 401) dispatchEvent(new Event("keyneeded"));
  const { message } = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(message ?? `The service answered ${reply.status}.`), { status: reply.status });
}

/** Wrap `load` so that only its latest call is shown, in whatever order the replies come. */
export function latest(load, show, fail) {
  let calls = 0;
  return (...inputs) => {
    const turn = ++calls;
    return load(...inputs).then(
      (result) => turn === calls && show(result),
      (error) => turn === calls && fail(error),
    );
  };
}

/** Run `refresh` now, and then again and again while the tab is visible, until `signal` aborts. */
export async function poll(refresh, pauseMs, signal) {
  while (!signal.aborted) {
    await refresh();
    await new Promise((resume) => setTimeout(() => requestAnimationFrame(resume), pauseMs));
  }
}

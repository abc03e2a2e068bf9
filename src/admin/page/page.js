// @ts-check
// Keeps the status page current. On each server-sent event from /changes, it fetches the page again
// and replaces the `data-live` elements that differ.

const form = /** @type {HTMLFormElement} */ (document.getElementById("form"));
const connection = /** @type {HTMLElement} */ (document.getElementById("connection"));

let isLoading = false;
let isStale = false;

/** @param {boolean} isLive */
function show(isLive) {
  connection.textContent = isLive ? "Live" : "No connection: this may be out of date";
  connection.className = isLive ? "quiet" : "badge bad";
}

/** @returns {Promise<void>} */
async function load() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (shown && !shown.isEqualNode(part)) shown.replaceWith(part);
  }
}

/**
 * Reloads the page, one request at a time. After each request it pauses for as long as the request
 * took, so that a large page cannot overload the server.
 * @returns {Promise<void>}
 */
async function refresh() {
  isStale = true;
  if (isLoading || document.hidden) return;
  isLoading = true;
  while (isStale) {
    isStale = false;
    const started = performance.now();
    await load().then(
      () => show(changes.readyState === EventSource.OPEN),
      () => show(false),
    );
    await new Promise((done) => setTimeout(done, performance.now() - started));
  }
  isLoading = false;
}

/** @param {string[]} names The form fields to copy into the URL's query before refreshing. */
function apply(names) {
  const address = new URL(location.href);
  const fields = new FormData(form);
  for (const name of names) address.searchParams.set(name, String(fields.get(name)));
  history.replaceState(null, "", address);
  refresh();
}

const changes = new EventSource("changes");
changes.addEventListener("message", refresh);
changes.addEventListener("error", () => show(false));
document.addEventListener("visibilitychange", refresh);
form.addEventListener("input", (event) => {
  const { name } = /** @type {HTMLInputElement} */ (event.target);
  if (name === "filter" || name === "rows") apply([name]);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  apply(["method", "url", "headers"]);
});

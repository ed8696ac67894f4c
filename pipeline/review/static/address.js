// The page's address, which holds the whole view: the tab, the dataset, the filters, the line and its explanation.
// A control changes the address, and the page draws what the address says.

let query = new URLSearchParams(location.search);
let listener = () => {};
let writing;

// The token is remembered, so that a link without one works in a browser that has had it.
const TOKEN = `token of ${location.pathname}`;
if (query.get("token")) localStorage[TOKEN] = query.get("token");
export const token = localStorage[TOKEN] ?? "";
query.set("token", token);

// Browsers ignore or refuse a flood of changes, as from a key that is held down, so the last one is written again.
function write() {
  try {
    history.replaceState(null, "", `?${query}`);
  } catch {}
}

const placeKey = (tab, data) => `place in ${location.pathname} ${tab} ${data}`;

function changed() {
  const place = new URLSearchParams(query);
  place.delete("explain");
  sessionStorage[placeKey(url.tab(), url.get("data"))] = place;
  listener();
}

export const url = {
  get: (name, fallback = "") => query.get(name) ?? fallback,
  tab: () => url.get("tab", "browse"),
  entries: () => [...query],
  onChange: (callback) => (listener = callback),

  // An empty value leaves the name out. With `push`, the browser's Back button returns to the view before.
  set(changes, { push = false } = {}) {
    const next = new URLSearchParams(query);
    for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
    url.go(`?${next}`, { push });
  },

  go(address, { push = true } = {}) {
    if (push) {
      write();
      history.pushState(null, "", address);
    }
    query = new URLSearchParams(address);
    write();
    clearTimeout(writing);
    writing = setTimeout(write, 1000);
    changed();
  },

  // Returns the address of a tab, at the place where it was left.
  of(tab, data = url.get("data")) {
    const place = new URLSearchParams(sessionStorage[placeKey(tab, data)]);
    for (const pair of Object.entries({ token, tab, data })) place.set(...pair);
    return `?${place}`;
  },
};

addEventListener("popstate", () => {
  query = new URLSearchParams(location.search);
  query.set("token", token);
  changed();
});

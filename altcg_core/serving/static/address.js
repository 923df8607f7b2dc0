// The address holds the whole view, as `#LISTING?name=value&...`. A browser never sends that part to a server.
export const REQUEST = ["system", "other", "k", "check_in", "check_out", "guests", "max_total_price", "user_id"];

// A view has the `id` of a listing, or a `page` ("session" or "new"), or else it is a search.
export function currentView(address = location.hash) {
  const [id, ...rest] = address.slice(1).split("?");
  const fields = new URLSearchParams(rest.join("?"));
  return { ...Object.fromEntries(fields), id: decoded(id), viewed: fields.getAll("viewed") };
}

export function addressOf({ id = "", viewed = [], ...fields }) {
  const pairs = [...Object.entries(fields).filter(([, value]) => value), ...viewed.map((one) => ["viewed", one])];
  return `#${encodeURIComponent(id)}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

export const picked = (view, names) => Object.fromEntries(names.map((name) => [name, view[name] ?? ""]));

// Another place, with the same traveller and systems.
export const movedTo = (view, place) => addressOf({ ...picked(view, REQUEST), viewed: view.viewed, ...place });

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

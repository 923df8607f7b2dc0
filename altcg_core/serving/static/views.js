// Each view asks the service, and gives the page's `title`, `subject` and `results`, and the `replies` with lists.
import { addressOf, movedTo, picked } from "./address.js";
import { columns, counted, factsOf, foundCard, nameOf } from "./cards.js";
import { call, Problem } from "./client.js";
import { html } from "./dom.js";

export const NEW_LISTING = [
  "city", "neighborhood", "latitude", "longitude", "property_type", "room_type", "bedrooms", "sleeps", "price", "amenities",
];
const PAGE_SIZE = 24, MOST_VIEWED = 12;

const link = (href, text, kind = "") => html("a", { href, class: kind }, text);

export async function searchView(view) {
  const offset = Math.max(0, Math.trunc(view.offset) || 0), q = view.q ?? "";
  const { listings, total } = await call("listings", { q, offset, k: PAGE_SIZE });
  const step = (to, text) => link(addressOf({ ...view, offset: to }), text, "button");
  const range = listings.length < total && listings.length > 0 && `, showing ${offset + 1} to ${offset + listings.length}`;
  const pager = () =>
    html(
      "div",
      { class: "pager" },
      offset > 0 && step(Math.max(0, Math.min(offset, total) - PAGE_SIZE), "Previous"),
      offset + PAGE_SIZE < total && step(offset + PAGE_SIZE, "Next"),
    );
  const count = html("p", { id: "count" }, total ? counted(total, "listing") : "No listing has all of these words.", range);
  // A search is the way into a session too, so what it opens is added to one that has begun.
  const opening = ({ listing_id }) => movedTo(view, view.viewed.length ? withViewed(view, listing_id) : { id: listing_id });
  return {
    title: q && `“${q}”`,
    subject: [count, view.viewed.length > 0 && html("p", { class: "facts" }, "What you open joins the session. ", endSession(view))],
    results: [html("ul", { id: "found" }, listings.map((listing) => foundCard(listing, opening(listing)))), pager()],
  };
}

export async function listingView(view) {
  const replies = await lists(view, `listings/${encodeURIComponent(view.id)}/alternatives`, {}).catch((error) => {
    if (error.status !== 404 || !error.message.includes("has no listing")) throw error;
    throw new Problem(`No published listing has the id “${view.id}”. Search for it by name, or describe it under New listing.`);
  });
  const { listing } = replies[0];
  const like = { page: "new", viewed: [], ...picked(listing, NEW_LISTING) };
  const actions = [
    link(movedTo(view, { page: "session", viewed: [listing.listing_id] }), "Start a session here", "button"),
    link(movedTo(view, like), "New listing like this", "button"),
  ];
  return {
    title: nameOf(listing),
    subject: [
      html("h2", {}, nameOf(listing), html("small", {}, listing.listing_id)),
      factsOf(listing),
      html("div", { class: "actions" }, actions),
    ],
    results: [columns(replies, (id) => movedTo(view, { id, viewed: [] }))],
    replies,
  };
}

export async function sessionView(view) {
  const heading = html("h2", {}, "Session");
  if (!view.viewed.length && !view.user_id) {
    const how = "Open a listing and choose “Start a session here”, or enter the id of a user who has browsed before.";
    return { title: "Session", subject: [heading, html("p", { class: "facts" }, how)], results: [] };
  }
  const named = view.viewed.length && call("alternatives/batch", { references: view.viewed, k: 1, details: true, log: false });
  const [replies, seen] = await Promise.all([lists(view, "alternatives", { viewed: view.viewed }), named]);
  const names = new Map((seen.lists ?? []).map(({ listing }) => [listing.listing_id, nameOf(listing)]));
  const steps = view.viewed.map((id) => {
    const without = addressOf({ ...view, viewed: view.viewed.filter((other) => other !== id) }), name = names.get(id) ?? id;
    return html("li", {}, name, html("a", { href: without, "aria-label": `Remove ${name}` }, "×"));
  });
  const last = replies[0].listing && `Distances and reasons compare with ${nameOf(replies[0].listing)}, seen last. `;
  return {
    title: "Session",
    subject: [
      heading,
      html("ol", { id: "trail", "aria-label": "Homes viewed" }, steps),
      html("p", { class: "facts" }, "Open a home to add it, as a traveller would. ", last, endSession(view)),
    ],
    results: [columns(replies, (id) => movedTo(view, withViewed(view, id)))],
    replies,
  };
}

export async function newListingView(view) {
  const { amenities, ...stated } = Object.fromEntries(Object.entries(picked(view, NEW_LISTING)).filter(([, value]) => value));
  const page = { title: "New listing", subject: [html("h2", {}, "New listing")], results: [] };
  if (!stated.latitude !== !stated.longitude) throw new Problem("Give both the latitude and the longitude, or neither.");
  if (!stated.latitude && !stated.city && !stated.neighborhood) {
    return { ...page, results: [html("p", { class: "facts" }, "Give a city, a neighborhood or coordinates. The rest is optional.")] };
  }
  for (const name of ["latitude", "longitude", "bedrooms", "sleeps", "price"]) stated[name] &&= Number(stated[name]);
  const body = { ...stated, amenities: amenities?.split(",").map((name) => name.trim()).filter(Boolean) };
  const replies = await lists(view, "alternatives", {}, body);
  return { ...page, results: [columns(replies, (id) => movedTo(view, { id, viewed: [] }))], replies };
}

const withViewed = (view, id) => ({
  page: "session",
  viewed: [...view.viewed.filter((other) => other !== id), id].slice(-MOST_VIEWED),
});
const endSession = (view) => link(movedTo(view, { viewed: [] }), "End the session");

// The reply of each chosen system. What cannot be asked yet is left out, and noted.
async function lists(view, path, own, body) {
  const asked = picked(view, ["k", "check_in", "check_out", "guests", "max_total_price", "user_id"]);
  const notes = {};
  if (!asked.check_in !== !asked.check_out) {
    notes.dates = `Add a ${asked.check_in ? "check-out" : "check-in"} date. Until then, these homes may not be free.`;
    asked.check_in = asked.check_out = "";
  }
  if (asked.check_in && asked.check_out <= asked.check_in) throw new Problem("Check-out must be after check-in.");
  if (asked.max_total_price && !asked.check_in) {
    notes.budget = "The budget is for a whole stay, so it is not applied without dates.";
    asked.max_total_price = "";
  }
  const systems = [...new Set([view.system, view.other || view.system])];
  const ask = (system) => call(path, { ...asked, ...own, system, details: true, explain: true, log: false }, body);
  return (await Promise.all(systems.map(ask))).map((reply) => ({ ...reply, notes: { ...notes, ...reply.notes } }));
}

import { html } from "./dom.js";
import { drawMap } from "./map.js";

const ORDERS = { stored: "Stored order", reranker: "Ordered by the final re-ranker", lookalike: "Look-alikes" };

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const nameOf = (listing) => listing.title ?? `Listing ${listing.listing_id}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

const BUILT_IN = /^(listing_id|title|property_type|neighborhood|city|bedrooms|sleeps|price|rating|latitude|longitude|distance_km|score|source|why)$/;
const ownFacts = (listing) =>
  Object.entries(listing)
    .filter(([name, value]) => !BUILT_IN.test(name) && value !== null && value !== false)
    .map(([name, value]) => `${name.replaceAll("_", " ")}${value === true ? "" : ` ${value}`}`);

export function factsOf(listing) {
  const { property_type, neighborhood, city, bedrooms, sleeps, price, rating } = listing;
  return html(
    "p",
    { class: "facts" },
    joined(
      property_type,
      [neighborhood, city].filter(Boolean).join(", "),
      bedrooms !== null && counted(bedrooms, "bedroom"),
      sleeps !== null && `sleeps ${sleeps}`,
      price !== null && `price ${price.toLocaleString("en", { maximumFractionDigits: 0 })}`,
      rating !== null && `rated ${rating.toFixed(1)}`,
      ...ownFacts(listing),
    ),
  );
}

export const foundCard = (listing, href) =>
  html(
    "li",
    { class: "card", "data-id": listing.listing_id },
    html("div", {}, html("h3", {}, html("a", { href }, nameOf(listing))), factsOf(listing)),
  );

function card(listing, index, other, href) {
  const { reasons, stored_rank } = listing.why;
  const there = other?.alternatives.findIndex(({ listing_id }) => listing_id === listing.listing_id);
  const badge = there >= 0 && html("span", { class: "badge" }, `#${there + 1} in ${other.system}`);
  const why = reasons.join("; ") || "nothing about it stands out";
  return html(
    "li",
    { class: "card", "data-id": listing.listing_id },
    html("span", { class: "rank" }, index + 1),
    html(
      "div",
      {},
      html("h3", {}, html("a", { href }, nameOf(listing)), badge),
      factsOf(listing),
      html("p", { class: "why" }, `${why[0].toUpperCase()}${why.slice(1)}.`),
      html(
        "p",
        { class: "trace" },
        joined(
          listing.listing_id,
          listing.distance_km !== null && `${listing.distance_km.toFixed(1)} km`,
          `score ${listing.score.toPrecision(3)}`,
          stored_rank && stored_rank !== index + 1 && `stored #${stored_rank}`,
          `found by ${listing.source}`,
        ),
      ),
    ),
  );
}

// One system's list, with its map. `addressOf` gives the link that opens one of its listings.
function column(reply, replies, addressOf) {
  const other = replies.find((each) => each !== reply);
  const everyone = replies.flatMap((each) => each.alternatives);
  const map = reply.listing && drawMap(reply.listing, reply.alternatives, everyone, other ? 230 : 420, addressOf);
  const { empty = "No alternative passes the rules and filters.", ...notes } = reply.notes ?? {};
  return html(
    "section",
    { class: map && !other ? "list wide" : "list" },
    html(
      "div",
      { class: "about" },
      html("h2", {}, reply.system, html("small", {}, joined(ORDERS[reply.order], `published for ${reply.cutoff}`))),
      Object.values(notes).map((note) => html("p", { class: "notice" }, note)),
      !reply.alternatives.length && html("p", { class: "notice" }, empty),
    ),
    map,
    html("ol", {}, reply.alternatives.map((listing, index) => card(listing, index, other, addressOf(listing.listing_id)))),
  );
}

export const columns = (replies, addressOf) =>
  html("div", { class: "lists" }, replies.map((reply) => column(reply, replies, addressOf)));

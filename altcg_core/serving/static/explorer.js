import { html } from "./dom.js";
import { drawMap } from "./map.js";

const [search, found, chosen, request, unlock, problem, lists] = [
  "search", "found", "chosen", "request", "unlock", "problem", "lists",
].map((id) => document.getElementById(id));
const ORDERS = { stored: "Stored order", reranker: "Ordered by the final re-ranker" };
let token = "";
let turn = 0;

async function get(path, parameters) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(`${path}?${new URLSearchParams(parameters)}`, { headers });
  unlock.hidden = reply.status !== 401;
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).detail ?? reply.statusText);
  return reply.json();
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const nameOf = (listing) => listing.title ?? `Listing ${listing.listing_id}`;
const linkTo = (listing) => html("a", { href: `#${encodeURIComponent(listing.listing_id)}` }, nameOf(listing));

function factsOf(listing) {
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
    ),
  );
}

function card(listing, index, other) {
  const { reasons, sources, stored_rank } = listing.why;
  const there = other?.alternatives.findIndex(({ listing_id }) => listing_id === listing.listing_id);
  const foundBy = Object.entries(sources).map(([source, rank]) => `${source} #${rank}`);
  const why = reasons.join("; ") || "nothing about it stands out";
  return html(
    "li",
    { class: "card", "data-id": listing.listing_id },
    html("span", { class: "rank" }, index + 1),
    html(
      "div",
      {},
      html("h3", {}, linkTo(listing), there >= 0 && html("span", { class: "badge" }, `#${there + 1} in ${other.system}`)),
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
          foundBy.length && `found by ${foundBy.join(", ")}`,
        ),
      ),
    ),
  );
}

function column(reply, replies) {
  const other = replies.find((each) => each !== reply);
  const map = drawMap(reply.listing, reply.alternatives, replies.flatMap((each) => each.alternatives), other ? 210 : 420);
  return html(
    "section",
    { class: map && !other ? "list wide" : "list" },
    html("h2", {}, reply.system, html("small", {}, joined(ORDERS[reply.order], `published for ${reply.cutoff}`))),
    map,
    html("ol", {}, reply.alternatives.map((listing, index) => card(listing, index, other))),
    !reply.alternatives.length && html("p", { class: "facts" }, "No alternative passes the rules and filters."),
  );
}

async function searching() {
  const { listings } = await get("listings", { q: search.value, k: 12, system: request.elements.system.value });
  return () => {
    const items = listings.map((listing) => html("li", { class: "card" }, html("div", {}, linkTo(listing), factsOf(listing))));
    found.replaceChildren(...(items.length ? items : [html("li", { class: "facts" }, "No listing matches.")]));
    [found.hidden, chosen.hidden] = [false, true];
  };
}

async function comparing(id) {
  const { system, other, ...asked } = Object.fromEntries(new FormData(request));
  if (!asked.check_in || !asked.check_out) asked.check_in = asked.check_out = "";
  const replies = await Promise.all(
    [...new Set([system, other || system])].map((name) =>
      get(`listings/${id}/alternatives`, { ...asked, system: name, details: true, explain: true }),
    ),
  );
  return () => {
    const { listing } = replies[0];
    const heading = html("h2", {}, nameOf(listing), html("small", {}, listing.listing_id));
    document.getElementById("listing").replaceChildren(heading, factsOf(listing));
    lists.replaceChildren(...replies.map((reply) => column(reply, replies)));
    [found.hidden, chosen.hidden] = [true, false];
  };
}

// Only the latest request draws, in whatever order the replies come.
async function show() {
  const mine = ++turn;
  document.body.ariaBusy = "true";
  const id = location.hash.slice(1);
  const outcome = await (id && !search.value ? comparing(id) : searching()).catch((error) => error);
  if (mine !== turn) return;
  document.body.ariaBusy = "false";
  problem.hidden = !(outcome instanceof Error);
  if (problem.hidden) return outcome();
  problem.textContent = outcome.message;
  lists.replaceChildren();
}

function highlight({ target }) {
  const id = target.closest("[data-id]")?.dataset.id;
  for (const node of lists.querySelectorAll("[data-id]")) node.classList.toggle("lit", node.dataset.id === id);
}

const health = await get("health", {});
const options = () => Object.keys(health.systems).map((name) => new Option(name));
request.elements.system.append(...options());
request.elements.system.value = health.default_system;
request.elements.other.append(new Option("nothing", ""), ...options());

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(show, 150);
});
found.addEventListener("click", ({ target }) => {
  if (!target.closest("a")) return;
  search.value = "";
  if (target.hash === location.hash) show();
});
addEventListener("hashchange", () => {
  search.value = "";
  scrollTo(0, 0);
  show();
});
unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  token = unlock.elements.token.value;
  show();
});
request.addEventListener("change", show);
request.addEventListener("submit", (event) => event.preventDefault());
lists.addEventListener("mouseover", highlight);
show();

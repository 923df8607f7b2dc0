// Whatever the user does changes the address, and the page is drawn from the address alone.
import { addressOf, currentView, movedTo, picked, REQUEST } from "./address.js";
import { call, keepToken, Problem } from "./client.js";
import { html } from "./dom.js";
import { listingView, NEW_LISTING, newListingView, searchView, sessionView } from "./views.js";

const [search, unlock, service, subject, newListing, request, problem, results] = [
  "search", "unlock", "service", "subject", "new", "request", "problem", "results",
].map((id) => document.getElementById(id));
const PAGES = { session: sessionView, new: newListingView };
const TYPING_MS = 200, WATCHING_MS = 2000;
let health = null, shown = [], turn = 0, typing, isPressed = false, whenReleased = null, place = null, lastChanged;

const viewOf = ({ id, page }) => (id ? listingView : Object.hasOwn(PAGES, page) ? PAGES[page] : searchView);
const fill = (node, children) => node.replaceChildren(...children.filter(Boolean));
const valuesOf = (form) => Object.fromEntries(new FormData(form));

function button(text, action) {
  const node = html("button", { type: "button" }, text);
  node.addEventListener("click", action);
  return node;
}

// Only the latest request draws, in whatever order the replies come.
async function show() {
  const mine = ++turn, view = currentView();
  document.body.ariaBusy = "true";
  drawControls(view);
  const outcome = await ask(view).catch((error) => error);
  const draw = () => mine === turn && drawOutcome(view, outcome);
  // Drawing between a press and its release would take the link from under the pointer.
  if (isPressed) whenReleased = draw;
  else draw();
}

async function ask(view) {
  if (!health || !isServing(health)) await watch();
  if (health.status === "waiting") throw new Problem("No lists are published yet. This page shows them once they are.");
  if (health instanceof Error) throw health;
  drawControls(view);
  for (const form of [request, newListing].filter((form) => !form.hidden)) checkFields(form);
  for (const name of viewOf(view) === searchView ? [] : [view.system, view.other]) {
    if (name && !Object.hasOwn(health.systems, name)) throw new Problem(`“${name}” is no longer published. Choose another system.`);
  }
  return viewOf(view)({ ...view, system: view.system || health.default_system });
}

function checkFields(form) {
  const field = [...form.elements].find(({ validity }) => !validity.valid);
  for (const other of form.elements) other.ariaInvalid = other === field;
  if (!field) return;
  const range = field.max ? `from ${field.min} to ${field.max}` : `of at least ${field.min}`;
  const wanted = field.type === "date" ? "a whole date" : `a ${field.step ? "" : "whole "}number ${range}`;
  throw new Problem(`${field.labels[0].firstChild.textContent.trim()} must be ${wanted}.`);
}

function drawControls(view) {
  const kind = viewOf(view), systems = Object.keys(health?.systems ?? {});
  const options = (chosen) => [...new Set([...systems, chosen].filter(Boolean))].map((name) => new Option(name));
  request.elements.system.replaceChildren(...options(view.system));
  request.elements.other.replaceChildren(new Option("nothing", ""), ...options(view.other));
  const values = { ...picked(view, [...REQUEST, ...NEW_LISTING]), system: view.system || health?.default_system };
  for (const field of [...request.elements, ...newListing.elements].filter(({ name }) => name)) {
    // What is being typed is newer than the address.
    if (!field.dataset.typing && field.value !== values[field.name]) field.value = values[field.name] ?? "";
  }
  if (!typing) search.value = kind === searchView ? (view.q ?? "") : "";
  [request.hidden, newListing.hidden] = [kind === searchView, kind !== newListingView];
  document.getElementById("to-session").href = movedTo(view, { page: "session" });
  document.getElementById("to-new").href = movedTo(view, { page: "new", viewed: [] });
}

function drawOutcome(view, outcome) {
  const failed = outcome instanceof Error, here = JSON.stringify([view.id, view.page, view.offset, view.viewed]);
  if (failed && !(outcome instanceof Problem)) reportError(outcome);
  document.body.ariaBusy = "false";
  unlock.hidden = outcome.status !== 401;
  problem.hidden = !failed;
  fill(problem, failed ? [outcome.message, outcome.status >= 500 && button("Try again", show)] : []);
  // After a mistake in a field, the listing is still the one above it.
  if (!failed || here !== place) {
    document.title = [outcome.title, "altcg explorer"].filter(Boolean).join(" · ");
    fill(subject, outcome.subject ?? []);
  }
  fill(results, outcome.results ?? []);
  if (here !== place) scrollTo(0, 0);
  [place, shown] = [here, outcome.replies ?? []];
  drawService();
}

// The page follows the service's state, but never swaps a list that somebody is reading.
async function watch() {
  const before = health;
  health = await call("health").catch((error) => error);
  if (JSON.stringify(before) !== JSON.stringify(health)) drawService();
  return before && !isServing(before) && isServing(health);
}

const isServing = (state) => ["ok", "stale"].includes(state.status);

function drawService() {
  const isOld = health?.systems && shown.some(({ system, publication }) => health.systems[system]?.publication !== publication);
  const causes = Object.entries(health?.problems ?? {}).map(([what, cause]) => html("li", {}, `${what}: ${cause}`));
  const notice = (...children) => html("div", { class: "notice" }, children);
  fill(service, [
    health instanceof Error && problem.hidden && notice(`${health.message} What is shown may be out of date.`),
    health?.status === "stale" &&
      notice("The service has a problem, so its lists may be out of date.", html("details", {}, html("summary", {}, "Cause"), html("ul", {}, causes))),
    isOld && notice("Other lists have been published since these were loaded.", button("Show them", show)),
  ]);
}

function go(address, replaces = false) {
  if (address !== (location.hash || "#")) history[replaces ? "replaceState" : "pushState"](null, "", address);
  show();
}

function stopTyping() {
  clearTimeout(typing);
  typing = null;
}

// A date changes with each digit that is typed, and Back should not step through those.
function applyForms({ target }) {
  const view = currentView(), isSameField = target === lastChanged && target.type === "date";
  lastChanged = target;
  for (const field of document.querySelectorAll("[data-typing]")) delete field.dataset.typing;
  go(addressOf({ ...view, ...valuesOf(request), ...(newListing.hidden ? {} : valuesOf(newListing)) }), isSameField);
}

function highlight({ target }) {
  const id = target.closest("[data-id]")?.dataset.id;
  for (const node of results.querySelectorAll("[data-id]")) node.classList.toggle("lit", node.dataset.id === id);
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(function find() {
    if (isPressed) return (typing = setTimeout(find, TYPING_MS));
    stopTyping();
    const view = currentView();
    go(movedTo(view, { q: search.value }), viewOf(view) === searchView);
  }, TYPING_MS);
});
for (const form of [request, newListing]) {
  form.addEventListener("input", ({ target }) => (target.dataset.typing = "yes"));
  form.addEventListener("change", applyForms);
  form.addEventListener("submit", (event) => (event.preventDefault(), applyForms(event)));
  form.addEventListener("focusout", ({ target }) => (delete target.dataset.typing, (lastChanged = null)));
}
// A link was drawn before whatever has been typed since, and takes that along.
results.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link) return;
  link.setAttribute("href", addressOf({ ...currentView(link.getAttribute("href")), ...picked(currentView(), REQUEST) }));
});
unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(unlock.elements.token.value.trim());
  health = null;
  show();
});
addEventListener("click", ({ target }) => target.closest("a") && stopTyping());
addEventListener("hashchange", () => (stopTyping(), show()));
addEventListener("pointerdown", ({ target }) => (isPressed = Boolean(target.closest("a"))));
for (const name of ["pointerup", "pointercancel", "contextmenu", "dragend"]) {
  addEventListener(name, () =>
    setTimeout(() => {
      isPressed = false;
      whenReleased?.();
      whenReleased = null;
    }),
  );
}
results.addEventListener("mouseover", highlight);
results.addEventListener("focusin", highlight);

await show();
(async function keepWatching() {
  if (!document.hidden && (await watch()) && !problem.hidden) show();
  setTimeout(keepWatching, WATCHING_MS);
})();

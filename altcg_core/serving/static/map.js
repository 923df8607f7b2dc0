import { svg } from "./dom.js";

// A phone gets a narrower drawing, so that its pins stay large enough to tap.
const WIDTH = Math.min(560, innerWidth - 30), MARGIN = 24, PIN = 12, KM_PER_DEGREE = 111.195;
const GOLDEN_ANGLE = 2.4, MOST_NUDGES = 60;

// Kilometres east and north of the listing, or null where either has no coordinates.
function offset(listing, other) {
  if (listing.latitude === null || other.latitude === null) return null;
  const east = ((other.longitude - listing.longitude + 540) % 360) - 180;
  const squeeze = Math.cos((listing.latitude * Math.PI) / 180);
  return [east * squeeze * KM_PER_DEGREE, (other.latitude - listing.latitude) * KM_PER_DEGREE];
}

// The nearest free spot along a spiral, so that units of one building do not hide each other.
function freeSpot([x, y], taken, height) {
  for (let turn = 0; turn < MOST_NUDGES; turn++) {
    const [reach, angle] = [10 * Math.sqrt(turn), turn * GOLDEN_ANGLE];
    const spot = [x + reach * Math.cos(angle), y + reach * Math.sin(angle)];
    const inside = Math.min(...spot, WIDTH - spot[0], height - spot[1]) > PIN;
    if (inside && taken.every(([a, b]) => Math.hypot(a - spot[0], b - spot[1]) >= 2 * PIN)) return spot;
  }
  return [x, y];
}

const diamond = (spot, size) =>
  svg("path", { class: "here", transform: `translate(${spot})`, d: `M0 ${-size} ${size} 0 0 ${size} ${-size} 0Z` });

// Lists side by side share `everyone`, and so share one frame and scale. A pin is a link to its listing.
export function drawMap(listing, alternatives, everyone, height, addressOf) {
  const places = everyone.map((other) => offset(listing, other)).filter(Boolean);
  if (!places.length) return null;
  const [[west, east], [south, north]] = [0, 1].map((axis) => {
    const values = [0, ...places.map((place) => place[axis])];
    return [Math.min(...values), Math.max(...values)];
  });
  const scale = Math.min((WIDTH - 2 * MARGIN) / (east - west), (height - 3 * MARGIN) / (north - south), 1000);
  const at = ([x, y]) => [
    WIDTH / 2 + (x - (west + east) / 2) * scale,
    (height - MARGIN) / 2 - (y - (south + north) / 2) * scale,
  ];
  const taken = [at([0, 0])], leaders = [], pins = [];
  alternatives.forEach((other, index) => {
    const place = offset(listing, other);
    if (!place) return;
    const spot = freeSpot(at(place), taken, height);
    const label = [svg("title", {}, other.title ?? other.listing_id), svg("circle", { r: PIN }), svg("text", {}, index + 1)];
    taken.push(spot);
    leaders.push(svg("path", { class: "line", d: `M${at(place)} ${spot}` }));
    const link = { class: "pin", href: addressOf(other.listing_id), "data-id": other.listing_id };
    pins.unshift(svg("a", link, svg("g", { transform: `translate(${spot})` }, label)));
  });
  const km = Number((100 / scale).toPrecision(1));
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "Positions of the alternatives. North is up." },
    leaders,
    pins,
    diamond(taken[0], PIN + 1),
    svg("path", { class: "line", d: `M12 ${height - 16}v5h${km * scale}v-5` }),
    svg("text", { class: "legend", x: 18 + km * scale, y: height - 10 }, `${km} km`),
    diamond([WIDTH - 170, height - 14], 6),
    svg("text", { class: "legend", x: WIDTH - 158, y: height - 10 }, "This listing. North is up."),
  );
}

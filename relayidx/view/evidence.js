
// How a tensor is wrong: its symptoms, its worst elements and its maps.

const [FLAT, NOT_FINITE] = [254, 255];
const INKS = { expected: [8, 64, 150], actual: [8, 64, 150], error: [190, 20, 10] };
const SPECIAL_INKS = { [FLAT]: [255, 170, 0], [NOT_FINITE]: [255, 0, 255] };

// White is exactly 0, so that a cell without error stands out.
function colourOf(shade, ink) {
  const share = shade && 0.15 + (0.85 * shade) / (FLAT - 1);
  return SPECIAL_INKS[shade] ?? ink.map((value) => 255 + (value - 255) * share);
}

const shadesOf = (map, name) => Uint8Array.from(atob(map[name]), (char) => char.charCodeAt(0));

function mapOf(map, name) {
  const shades = shadesOf(map, name);
  const canvas = element("canvas", { width: map.columns, height: Math.ceil(shades.length / map.columns), className: name });
  const image = new ImageData(canvas.width, canvas.height);
  shades.forEach((shade, at) => image.data.set([...colourOf(shade, INKS[name]), 255], 4 * at));
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.addEventListener("pointermove", (event) => {
    const row = Math.floor((event.offsetY * canvas.height) / canvas.clientHeight);
    const column = Math.floor((event.offsetX * canvas.width) / canvas.clientWidth);
    const cell = map.steps.length > 1 ? [row, column] : [row * map.columns + column];
    const place = cell.map((at, side) => at * map.steps[side]).join(", ");
    const isSpare = row * map.columns + column >= shades.length;
    canvas.title = isSpare ? "" : `${map.title}: ${map.steps.some((step) => step > 1) ? "from " : ""}${place}`;
  });
  return element("figure", {}, canvas, element("figcaption", {}, name));
}

// It has the special colours only if the maps do.
function keyOf(map) {
  const entry = (text, ...colours) => {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `linear-gradient(to right, ${[colours[0], colours.at(-1)].map((each) => `rgb(${each})`)})`;
    return element("span", {}, swatch, text);
  };
  const ramp = (what, name, most) => entry(most ? `${what}, 0 to ${Number(Number(most).toPrecision(3))}` : what, colourOf(0, INKS[name]), INKS[name]);
  const used = new Set(Object.keys(INKS).flatMap((name) => [...shadesOf(map, name)]));
  const specials = [[FLAT, "one value throughout"], [NOT_FINITE, "NaN or infinity"]].filter(([shade]) => used.has(shade));
  const entries = specials.map(([shade, text]) => entry(text, SPECIAL_INKS[shade]));
  return element("div", { className: "map-key" }, ramp("mean size", "actual", map.most), ramp("largest error", "error", map.worst), ...entries);
}

const figuresOf = (map) => [...Object.keys(INKS).map((name) => mapOf(map, name)), keyOf(map)];

function enlarge(map) {
  byId("large-maps").replaceChildren(element("h2", {}, `${chosen.name}, ${map.title}`), element("div", { className: "maps" }, ...figuresOf(map)));
  byId("large").showModal();
}

const smallMapsOf = (map) => element("button", { className: "maps", title: "Enlarge", onclick: () => enlarge(map) }, ...figuresOf(map));

function evidenceRows({ field, symptoms, worst, covers, maps }) {
  return [
    ["field", [field?.toString()]],
    ...symptoms.map(([term, text]) => [term, [element("strong", {}, text)]]),
    ...maps.map((map) => [map.title, [smallMapsOf(map)]]),
    ["worst", worst.map((text) => element("code", { className: "element" }, text))],
    ["may lie in", covers.map(linkTo)],
  ];
}

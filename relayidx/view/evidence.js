
// How a tensor is wrong: its symptoms, its worst elements and its maps.

const NOT_FINITE = 255;
const INKS = { expected: [8, 64, 150], actual: [8, 64, 150], error: [190, 20, 10] };

// White is exactly 0, so that a dead channel, or a cell without error, stands out.
function colourOf(shade, ink) {
  if (shade === NOT_FINITE) return [255, 0, 255, 255];
  const share = shade && 0.15 + (0.85 * shade) / (NOT_FINITE - 1);
  return [...ink.map((value) => 255 + (value - 255) * share), 255];
}

function mapOf(map, name) {
  const shades = Uint8Array.from(atob(map[name]), (char) => char.charCodeAt(0));
  const canvas = element("canvas", { width: map.columns, height: Math.ceil(shades.length / map.columns), className: name });
  const image = new ImageData(canvas.width, canvas.height);
  shades.forEach((shade, at) => image.data.set(colourOf(shade, INKS[name]), 4 * at));
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.addEventListener("pointermove", (event) => {
    const row = Math.floor((event.offsetY * canvas.height) / canvas.clientHeight);
    const column = Math.floor((event.offsetX * canvas.width) / canvas.clientWidth);
    const cell = map.steps.length > 1 ? [row, column] : [row * map.columns + column];
    const place = cell.map((at, side) => at * map.steps[side]).join(", ");
    canvas.title = `${map.title}: ${map.steps.some((step) => step > 1) ? "from " : ""}${place}`;
  });
  const most = Number(name === "error" ? map.worst : map.most).toPrecision(2);
  return element("figure", {}, canvas, element("figcaption", {}, name === "actual" ? name : `${name} ≤ ${Number(most)}`));
}

function evidenceRows({ field, symptoms, worst, covers, maps }) {
  return [
    ["field", [field?.toString()]],
    ...symptoms.map((symptom) => ["symptom", [element("strong", {}, symptom)]]),
    ...maps.map((map) => [map.title, Object.keys(INKS).map((name) => mapOf(map, name))]),
    ["worst", worst.map((text) => element("code", { className: "element" }, text))],
    ["may lie in", covers.map(linkTo)],
  ];
}


// Choosing a node

let chosen = null;
let hits = [];
let siblings = []; // The arguments or users among which the last step chose.

const drawings = new Map([...document.querySelectorAll(".drawing")].map((each) => [each.id.slice(6), each]));
const findParts = () => new Map([...document.querySelectorAll(".node, .edge, #text [id]")].map((each) => [each.id, each]));
let parts = findParts();
const openers = new Map(); // The call through which each function was last opened.
const boxOf = (node) => (node.boxes[0] === node.id ? [node.id] : []);
const partsOf = (node) => [...boxOf(node), `line-${node.id}`];
const classed = {};

// Its box, then the call that opened that box's frame, and so on outwards.
function boxesAround(node) {
  const boxes = [];
  const opener = (id) => openers.get(id) ?? nodeWithId.get(nodeWithId.get(id)?.boxes[0]);
  let box = node && (node.boxes[0] === node.id ? node : opener(node.id));
  for (; box && !boxes.includes(box); box = opener(box.frame)) boxes.push(box);
  return boxes;
}

function setClass(name, ids) {
  classed[name]?.forEach((each) => each.classList.remove(name));
  classed[name] = ids.map((id) => parts.get(id)).filter(Boolean);
  classed[name].forEach((each) => each.classList.add(name));
}

function pinsOf(ids) {
  const hitBoxes = new Set(hits.flatMap((node) => node.boxes));
  const chosenBoxes = boxesAround(chosen);
  const pins = ids.map((id) => nodeWithId.get(id)).filter(Boolean).map((node) => {
    const isChosen = chosenBoxes.includes(node);
    const isHit = hitBoxes.has(node.id);
    const isMarked = node.mark && !node.mark.is_quiet;
    const short = `${node.mark ? `${node.mark.sign} ` : ""}${node.name}`;
    const all = node.operators.length ? node.operators : [node.op];
    const layer = Math.max(all.findIndex((op) => op.includes("nn.")), 0); // It says more than a cast before it.
    const operators = all.slice(layer).map((op) => op.replace(/^(nn\.)?(contrib_)?/, ""));
    return {
      id: node.id,
      rank: isChosen ? 4 : isHit ? 3 : isMarked ? 2 + 1 / (2 + node.mark.rank) : node.op ? 1 : 0,
      classes: [node.mark?.css ?? (node.op ? "" : "input"), isHit ? "hit" : "", isChosen ? "chosen" : ""].join(" "),
      least: isMarked ? node.mark.sign : "",
      short,
      longer: [3, 2, 1].map((count) => `${short} ${layer ? "… " : ""}${operators.slice(0, count).join(", ")}${operators.length > count ? " …" : ""}`.trim()),
    };
  });
  return pins.sort((a, b) => b.rank - a.rank);
}

// One click opens a body beside the main graph. Inside a body, where the next would replace it, it takes two.
function clicked(id, event, camera) {
  const isSecond = event.detail > 1;
  if (isSecond && camera === graph) return;
  const isSignpost = event.target.matches(".signpost");
  if (byId("inside").hidden) {
    const pane = graph.pane.getBoundingClientRect();
    byId("pictures").classList.toggle("body-above", event.clientY > pane.top + pane.height / 2);
  }
  visit(nodeWithId.get(id), { opens: camera === graph || isSecond, closely: false, held: !isSignpost && !isSecond && camera });
}

const graph = new Camera(byId("graph"), pinsOf, clicked);
const body = new Camera(byId("body"), pinsOf, clicked);
const cameras = () => (byId("inside").hidden ? [graph] : [graph, body]);

// The second pane has the body that holds the node, or else the one that its box opens.
function showBody(node, opens) {
  const isOpened = node?.opens && (opens || node.boxes[0] !== node.id);
  const owner = nodeWithId.get(isOpened ? node.opens : node?.frame);
  byId("inside").hidden = !owner;
  Camera.active = owner ? body : graph;
  if (!owner) return;
  const calls = boxesAround(owner).reverse();
  byId("trail").replaceChildren("Inside ", ...calls.flatMap((call) => [linkTo(call), ` ${call.op} › `]), linkTo(owner));
  body.show(drawings.get(owner.id));
}

// `held` is the camera under the pointer, whose drawing must not move.
function choose(node, { opens = false, closely = true, held = null } = {}) {
  chosen = node ?? null;
  const isOuterCall = node?.opens && node.boxes[0] === node.id && !boxesAround(node).some((box) => box.frame === node.opens);
  if (isOuterCall) openers.set(node.opens, node);
  const boxes = boxesAround(node).map((box) => box.id);
  const near = node ? linked([...node.args, ...node.users]) : [];
  setClass("chosen", node ? partsOf(node) : []);
  setClass("holder", boxes.filter((id) => id !== node.id));
  setClass("near", [...near.flatMap(partsOf), ...(node?.arrows ?? [])]);
  showDetails(node);
  if (held) held.holdStill(() => showBody(node, opens));
  else showBody(node, opens);
  for (const camera of cameras()) {
    camera.neighbours = near.map((each) => each.id);
    if (camera !== held) frame(camera, closely);
    camera.drawPins();
    camera.drawSignposts();
  }
  for (const each of document.querySelectorAll("[data-node]")) {
    each.classList.toggle("current", each.dataset.node === node?.id);
  }
  showText(node, boxes);
}

function frame(camera, closely) {
  if (camera.isFitted) camera.fit(); // Its pane may have grown or shrunk.
  boxesAround(chosen).forEach((box) => camera.reveal(box.id, closely));
}

// A variable has no line, and is shown where it is declared.
function showText(node, boxes) {
  byId("text").querySelector("span.chosen")?.classList.remove("chosen");
  if (!node) return;
  const lineOf = (id) => parts.get(`line-${id}`);
  const words = lineOf(node.id) ? [] : lineOf(node.declared_in)?.querySelectorAll(".variable") ?? [];
  const word = [...words].find((each) => each.textContent === node.name);
  word?.classList.add("chosen");
  const line = word ?? [node.id, ...boxes, node.frame].map(lineOf).find(Boolean);
  if (line) showLines(line, linked(node.args).map((arg) => lineOf(arg.id)).filter(Boolean));
}

// The lines of the arguments come into view too, if the pane can hold them with it.
function showLines(line, others) {
  const text = byId("text");
  const topOf = (each) => each.getBoundingClientRect().top - text.getBoundingClientRect().top;
  const bottom = topOf(line) + Math.min(line.offsetHeight, text.clientHeight);
  const top = Math.min(topOf(line), ...others.map(topOf).filter((each) => bottom - each <= text.clientHeight));
  if (top < 0 || bottom > text.clientHeight) text.scrollTo(0, text.scrollTop + (top + bottom - text.clientHeight) / 2);
}

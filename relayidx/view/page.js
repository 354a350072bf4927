
// Choosing a node. What is in view follows from that node and the user's zoom, and never from the way there.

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

const liesIn = (node, frame) => boxesAround(node).some((box) => box.frame === frame);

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

let clickedCamera = null; // The one in which the last single click chose a box.

function clicked(id, camera) {
  visit(nodeWithId.get(id));
  Camera.active = clickedCamera = camera;
}

const graph = new Camera(byId("graph"), pinsOf, clicked);
const body = new Camera(byId("body"), pinsOf, clicked);

// The second pane has the body that holds the node, or its own if it is a function without a box.
function showBody(node) {
  const owner = nodeWithId.get(node?.opens && node.boxes[0] !== node.id ? node.opens : node?.frame);
  byId("inside").hidden = !owner;
  Camera.active = owner ? body : graph;
  if (!owner) return;
  const calls = boxesAround(owner).reverse();
  byId("trail").replaceChildren("Inside ", ...calls.flatMap((call) => [linkTo(call), ` ${call.op} › `]), linkTo(owner));
  body.show(drawings.get(owner.id));
}

function choose(node) {
  chosen = node ?? null;
  const isOuterCall = node?.opens && node.boxes[0] === node.id && !liesIn(node, node.opens);
  if (isOuterCall) openers.set(node.opens, node);
  const near = node ? linked([...node.args, ...node.users]) : [];
  setClass("chosen", node ? partsOf(node) : []);
  setClass("holder", boxesAround(node).map((box) => box.id).filter((id) => id !== node.id));
  setClass("near", [...near.flatMap(partsOf), ...(node?.arrows ?? [])]);
  for (const each of document.querySelectorAll("[data-node]")) {
    each.classList.toggle("current", each.dataset.node === node?.id);
  }
  showDetails(node);
  showBody(node);
  frameAll();
}

// Each drawing shows the chosen node, or else the box that holds it.
function frameAll() {
  for (const camera of byId("inside").hidden ? [graph] : [graph, body]) {
    const box = boxesAround(chosen).find((each) => camera.boxes.has(each.id));
    const idsOf = (side) => (box ? linked([...chosen[side], ...box[side]]).map((each) => each.id) : []);
    camera.subject = { id: box?.id, users: idsOf("users"), args: idsOf("args") };
    camera.frame();
  }
  frameText();
}

// A node's line. A variable has none, and is shown by its word where it is declared.
function placeInText(node) {
  const lineOf = (id) => parts.get(`line-${id}`);
  const word = lineOf(node.id) ? null : byId("text").querySelector(`[data-id="${node.id}"]`);
  return word ?? [node.id, ...boxesAround(node).map((box) => box.id), node.frame].map(lineOf).find(Boolean);
}

// The node's line goes to the middle, with those of its neighbours that the pane can hold.
function frameText() {
  const text = byId("text");
  text.querySelector("span.chosen")?.classList.remove("chosen");
  text.scrollTo(0, 0);
  const place = chosen && placeInText(chosen);
  if (!place) return;
  const corner = text.getBoundingClientRect();
  const rowsOf = (part) => rectangle(0, part.getBoundingClientRect().top - corner.top, 0, part.getBoundingClientRect().bottom - corner.top);
  const linesOf = (side) => linked(chosen[side]).map((each) => parts.get(`line-${each.id}`)).filter(Boolean).map(rowsOf);
  const area = areaAround(rowsOf(place), linesOf("users"), linesOf("args"), { width: 1, height: text.clientHeight });
  const isWord = place.matches("span");
  if (isWord) place.classList.add("chosen");
  const right = isWord ? place.getBoundingClientRect().right - corner.left : 0;
  const left = right > text.clientWidth ? right - text.clientWidth / 2 : 0;
  text.scrollTo(left, Math.min(area.top, middleOf(area).y - text.clientHeight / 2));
}

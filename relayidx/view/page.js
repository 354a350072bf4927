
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
    const operators = (node.operators.length ? node.operators : [node.op]).map((op) => op.replace(/^(nn\.)?(contrib_)?/, ""));
    return {
      id: node.id,
      rank: isChosen ? 4 : isHit ? 3 : isMarked ? 2 + 1 / (2 + node.mark.rank) : node.op ? 1 : 0,
      classes: [node.mark?.css ?? (node.op ? "" : "input"), isHit ? "hit" : "", isChosen ? "chosen" : ""].join(" "),
      least: isMarked ? node.mark.sign : "",
      short,
      longer: [3, 2, 1].map((count) => `${short} ${operators.slice(0, count).join(", ")}${operators.length > count ? " …" : ""}`.trim()),
    };
  });
  return pins.sort((a, b) => b.rank - a.rank);
}

const clicked = (id) => visit(nodeWithId.get(id), { opens: true, closely: false });
const graph = new Camera(byId("graph"), pinsOf, clicked);
const body = new Camera(byId("body"), pinsOf, clicked);
const cameras = () => (byId("inside").hidden ? [graph] : [graph, body]);

// The second pane has the body that holds the node, or else the one that its box opens.
function showBody(node, opens) {
  const isOpened = node?.opens && (opens || node.boxes[0] !== node.id || (node.frame === "main" && !byId("inside").hidden));
  const frame = isOpened ? node.opens : node?.frame;
  const owner = nodeWithId.get(frame);
  byId("inside").hidden = !owner;
  if (!owner) return;
  const calls = boxesAround(owner).reverse();
  byId("trail").replaceChildren("Inside ", ...calls.flatMap((call) => [linkTo(call), ` ${call.op} › `]), linkTo(owner));
  body.show(drawings.get(frame));
}

function choose(node, { opens = false, closely = true } = {}) {
  chosen = node ?? null;
  const isOuterCall = node?.opens && node.boxes[0] === node.id && !boxesAround(node).some((box) => box.frame === node.opens);
  if (isOuterCall) openers.set(node.opens, node);
  const boxes = boxesAround(node).map((box) => box.id);
  const args = linked(node?.args ?? []);
  const near = node ? linked([...node.args, ...node.users]) : [];
  setClass("chosen", node ? partsOf(node) : []);
  setClass("holder", boxes.filter((id) => id !== node.id));
  setClass("near", [...near.flatMap(partsOf), ...(node?.arrows ?? [])]);
  showDetails(node);
  showBody(node, opens);
  for (const camera of cameras()) {
    if (camera.isFitted) camera.fit(); // Its pane may have grown or shrunk.
    boxes.forEach((id) => camera.reveal(id, closely, id === node.id ? args.map((arg) => arg.id) : []));
    camera.drawPins();
  }
  for (const each of document.querySelectorAll("[data-node]")) {
    each.classList.toggle("current", each.dataset.node === node?.id);
  }
  const line = node && [node.id, ...boxes, node.frame].map((id) => parts.get(`line-${id}`)).find(Boolean);
  if (line) showLines(line, args.map((arg) => parts.get(`line-${arg.id}`)).filter(Boolean));
}

// The lines of the arguments come into view too, if the pane can hold them with it.
function showLines(line, others) {
  const text = byId("text");
  const topOf = (each) => each.getBoundingClientRect().top - text.getBoundingClientRect().top;
  const bottom = topOf(line) + Math.min(line.offsetHeight, text.clientHeight);
  const top = Math.min(topOf(line), ...others.map(topOf).filter((each) => bottom - each <= text.clientHeight));
  if (top < 0 || bottom > text.clientHeight) text.scrollTo(0, text.scrollTop + (top + bottom - text.clientHeight) / 2);
}

// The address. A click or a finished search adds an entry to the history, and a key does not.

function go(node, options, write = "replaceState") {
  if (!node) return;
  choose(node, options);
  if (location.hash !== addressOf(node)) history[write](null, "", addressOf(node));
  if (!byId("search").value) byId("hits").textContent = "";
}

const visit = (node, options) => go(node, options, "pushState");

function followAddress() {
  const typed = location.hash.slice(1);
  let node = nodeAtAnchor.get(typed.replace(/^%/, ""));
  try {
    node ??= nodeAtAnchor.get(decodeURIComponent(typed).replace("%", ""));
  } catch {
    // It is not an address that we wrote.
  }
  choose(node);
  byId("hits").textContent = typed && !node ? `no match for #${typed}` : "";
}

addEventListener("hashchange", followAddress);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault(); // The browser would do nothing for the address that it already has.
  visit(nodeAtAnchor.get(decodeURIComponent(link.hash.slice(1))));
});
byId("text").addEventListener("click", (event) => {
  const owner = nodeWithId.get(event.target.closest("div")?.id.replace("line-", ""));
  const word = event.target.matches(".index, .variable, .number") ? event.target.textContent : "";
  const links = owner ? [...owner.args, ...owner.runs, ...owner.params] : [];
  const [mentioned] = linked(links.filter((link) => link.written === word));
  const numbered = event.target.matches(".index") && !owner?.is_added && nodeAtAnchor.get(word.slice(1));
  visit(mentioned || numbered || owner);
});

// Search

let isSearchFinished = false;

const markHits = () => setClass("hit", hits.flatMap((node) => [...node.boxes, `line-${node.id}`]));

function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  const mentions = (node) => [node.name, node.op, node.span].some((text) => text?.toLowerCase().includes(wanted));
  const names = data.anchors.filter(([anchor]) => anchor.toLowerCase() === wanted.replace("%", ""));
  const exact = linked(names.map(([, id]) => ({ id })));
  const isIndex = /^%\d+$/.test(wanted) || (/^\d+$/.test(wanted) && exact.length);
  const rank = (node) => (exact.includes(node) ? 0 : node.op ? 1 : 2); // Weights come last.
  hits = wanted && !isIndex ? nodes.filter((node) => mentions(node) || exact.includes(node)) : exact;
  hits.sort((a, b) => rank(a) - rank(b));
  isSearchFinished = false;
  markHits();
  if (wanted) showHit(0);
  else followAddress();
}

function showHit(position) {
  const at = (position + hits.length) % hits.length;
  byId("hits").textContent = hits.length ? `${at + 1} of ${hits.length}` : "no match";
  choose(hits[at], { closely: hits.length === 1 || isSearchFinished });
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && byId("search").value.trim()) {
    const by = event.shiftKey ? -1 : Number(isSearchFinished);
    isSearchFinished = true;
    showHit(Math.max(hits.indexOf(chosen), 0) + by);
    visit(chosen);
  }
});

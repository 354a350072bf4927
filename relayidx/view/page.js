
// Choosing a node

let chosen = null;
let hits = [];
let siblings = []; // The arguments or users among which the last step chose.

const drawings = new Map([...document.querySelectorAll(".drawing")].map((each) => [each.id.slice(6), each]));
const parts = new Map([...document.querySelectorAll(".node, .edge, #text [id]")].map((each) => [each.id, each]));
const boxOf = (node) => (node.boxes[0] === node.id ? [node.id] : []);
const partsOf = (node) => [...boxOf(node), `line-${node.id}`];
const classed = {};

function setClass(name, ids) {
  classed[name]?.forEach((each) => each.classList.remove(name));
  classed[name] = ids.map((id) => parts.get(id)).filter(Boolean);
  classed[name].forEach((each) => each.classList.add(name));
}

function pinsOf(ids) {
  const hitBoxes = new Set(hits.flatMap((node) => node.boxes));
  const pins = ids.map((id) => nodeWithId.get(id)).filter(Boolean).map((node) => {
    const isChosen = chosen?.boxes.includes(node.id);
    const isHit = hitBoxes.has(node.id);
    const isMarked = node.mark && !node.mark.is_quiet;
    const short = `${node.mark ? `${node.mark.sign} ` : ""}${node.name}`;
    const operators = (node.operators.length ? node.operators : [node.op]).map((op) => op.replace(/^(nn\.)?(contrib_)?/, ""));
    return {
      id: node.id,
      rank: isChosen ? 4 : isHit ? 3 : isMarked ? 2 : node.op ? 1 : 0,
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
  const calls = owner.boxes.map((id) => nodeWithId.get(id)).reverse();
  byId("trail").replaceChildren("Inside ", ...calls.flatMap((call) => [linkTo(call), ` ${call.op} › `]), linkTo(owner));
  body.show(drawings.get(frame));
}

function choose(node, { opens = false, closely = true } = {}) {
  chosen = node ?? null;
  const near = node ? linked([...node.args, ...node.users]) : [];
  setClass("chosen", node ? partsOf(node) : []);
  setClass("holder", node?.boxes.filter((id) => id !== node.id) ?? []);
  setClass("near", [...near.flatMap(partsOf), ...(node?.arrows ?? [])]);
  showDetails(node);
  showBody(node, opens);
  for (const camera of cameras()) {
    if (camera.isFitted) camera.fit(); // Its pane may have grown or shrunk.
    node?.boxes.forEach((id) => camera.reveal(id, closely));
    camera.drawPins();
  }
  for (const each of document.querySelectorAll("[data-node]")) {
    each.classList.toggle("current", each.dataset.node === node?.id);
  }
  const line = node && [node.id, ...node.boxes, node.frame].map((id) => parts.get(`line-${id}`)).find(Boolean);
  if (line) showLine(line);
}

function showLine(line) {
  const text = byId("text");
  const top = line.getBoundingClientRect().top - text.getBoundingClientRect().top;
  if (top < 0 || top > text.clientHeight - line.offsetHeight) text.scrollTo(0, text.scrollTop + top - text.clientHeight / 2);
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

function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  const mentions = (node) => [node.name, node.op, node.span].some((text) => text?.toLowerCase().includes(wanted));
  const names = data.anchors.filter(([anchor]) => anchor.toLowerCase() === wanted.replace("%", ""));
  const exact = linked(names.map(([, id]) => ({ id })));
  const isIndex = /^%\d+$/.test(wanted) || (/^\d+$/.test(wanted) && exact.length);
  hits = wanted && !isIndex ? nodes.filter((node) => mentions(node) || exact.includes(node)) : exact;
  isSearchFinished = false;
  setClass("hit", hits.flatMap((node) => [...node.boxes, `line-${node.id}`]));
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

// Keys and buttons

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
}

// Storage may be forbidden, as in a sandboxed frame.
function remembered(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function toggleTheme() {
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  remembered((storage) => storage.setItem("relayidx-theme", document.documentElement.dataset.theme));
}

function step(among, by) {
  const at = among.indexOf(chosen);
  go(among.at(at < 0 ? Math.min(by, 0) : (at + by) % among.length));
}

function follow(side) {
  const reached = chosen ? linked(chosen[side]) : nodes.slice(0, 1);
  if (!reached.length) return;
  siblings = reached;
  go(reached.find((node) => node.boxes[0] === node.id) ?? reached[0]);
}

function leave() {
  if (byId("search").value) {
    byId("search").value = "";
    search();
  } else if (!byId("inside").hidden) {
    byId("inside").hidden = true;
    go(nodeWithId.get(chosen?.boxes[chosen.frame === "main" ? 0 : 1]));
  }
  byId("search").blur();
}

function stepFindings(by) {
  step(findings, by);
  byId("findings").querySelector("li.current")?.scrollIntoView({ block: "nearest" });
}

const fit = () => cameras().forEach((camera) => camera.fit());
const zoom = (factor) => (chosen && chosen.frame !== "main" ? body : graph).zoom(factor);
const keys = {
  "/": () => byId("search").select(),
  ArrowUp: () => follow("args"),
  ArrowDown: () => follow("users"),
  ArrowLeft: (event) => step(event.shiftKey ? siblings : nodes, -1),
  ArrowRight: (event) => step(event.shiftKey ? siblings : nodes, 1),
  Enter: () => go(linked(chosen?.result ?? [])[0] ?? chosen),
  Escape: leave,
  n: () => stepFindings(1),
  p: () => stepFindings(-1),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: fit,
  t: toggleTheme,
};

addEventListener("keydown", (event) => {
  const isTaken = event.target === byId("search") || (event.key === "Enter" && event.target.matches("a, button"));
  if (!keys[event.key] || (isTaken && event.key !== "Escape") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key](event);
});
byId("fit").addEventListener("click", fit);
byId("theme").addEventListener("click", toggleTheme);
byId("close").addEventListener("click", leave);

const resizing = new ResizeObserver(() => cameras().forEach((camera) => {
  if (camera.isFitted) camera.fit();
  chosen?.boxes.forEach((id) => camera.reveal(id, false));
}));
[graph, body].forEach((camera) => resizing.observe(camera.pane));

const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
setTheme(remembered((storage) => storage.getItem("relayidx-theme")) ?? (isDark ? "dark" : "light"));
graph.show(drawings.get("main"));
if (location.hash || !findings.length) followAddress();
else go(findings[0], { closely: false });

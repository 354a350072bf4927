"use strict";
// The user's text only ever goes into the page as textContent.

const byId = (id) => document.getElementById(id);
const nodes = JSON.parse(byId("nodes").textContent);
const nodeWithId = new Map(nodes.map((node) => [node.id, node]));
const anchorOf = (node) => node.name.replace("%", "");
const nodeAtAnchor = new Map(nodes.map((node) => [anchorOf(node), node]));
const inOrder = [...nodes].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
const pane = byId("graph");
const svg = pane.querySelector("svg");
const shapeOf = (node) => byId(node.id) ?? byId(`group-${node.id}`);
const elementsOf = (node) => [shapeOf(node), byId(`line-${node.id}`)].filter(Boolean);
const linked = (links) => links.map((link) => nodeWithId.get(link.id)).filter(Boolean);

function setClass(name, elements) {
  document.querySelectorAll(`.${name}`).forEach((each) => each.classList.remove(name));
  elements.forEach((each) => each.classList.add(name));
}

// Pan and zoom

const camera = { x: 0, y: 0, scale: 1 };
const size = { width: svg.clientWidth, height: svg.clientHeight };

function pan(dx, dy) {
  camera.x += dx;
  camera.y += dy;
  svg.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.scale})`;
}

function zoom(factor, x = pane.clientWidth / 2, y = pane.clientHeight / 2) {
  const scale = Math.min(Math.max(camera.scale * factor, 0.005), 4);
  const growth = scale / camera.scale - 1;
  camera.scale = scale;
  pan((camera.x - x) * growth, (camera.y - y) * growth);
}

function fit() {
  camera.scale = Math.min(pane.clientWidth / size.width, pane.clientHeight / size.height, 1) * 0.96;
  camera.x = (pane.clientWidth - size.width * camera.scale) / 2;
  camera.y = (pane.clientHeight - size.height * camera.scale) / 2;
  pan(0, 0);
}

const READABLE = 0.7;

function bringIntoView(node, fromTop = 0.5) {
  if (camera.scale < READABLE) zoom(READABLE / camera.scale);
  const box = shapeOf(node).getBoundingClientRect();
  const frame = pane.getBoundingClientRect();
  pan(
    frame.x + frame.width / 2 - (box.x + box.width / 2),
    frame.y + frame.height * fromTop - (box.y + box.height / 2),
  );
}

let dragged = 0;
pane.addEventListener("pointerdown", () => (dragged = 0));
pane.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  pan(event.movementX, event.movementY);
});
pane.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (event.ctrlKey || event.metaKey) {
    const frame = pane.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 300), event.clientX - frame.x, event.clientY - frame.y);
  } else {
    pan(-event.deltaX, -event.deltaY);
  }
}, { passive: false });

// Choosing a node

let chosen = null;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function linkTo(link) {
  const node = nodeWithId.get(link.id);
  if (!node) return element("span", link.name);
  return Object.assign(element("a", link.name), { href: `#${encodeURIComponent(anchorOf(node))}` });
}

function showDetails(node) {
  const rows = [
    ...node.remarks.map((remark) => ["note", [remark]]),
    ["type", [node.type]],
    ["arguments", node.args.map(linkTo)],
    ["users", node.users.map(linkTo)],
    ["span", [node.span]],
    ...Object.entries(node.attrs).map(([key, value]) => [key, [JSON.stringify(value)]]),
    ["line", [node.line]],
  ].filter(([, cells]) => cells[0]);
  const list = rows.flatMap(([term, cells]) => [element("dt", term), element("dd", ...cells)]);
  byId("details").replaceChildren(element("h2", `${node.name}  ${node.op}`), element("dl", ...list));
}

function choose(node, { moveGraph = true, moveText = true } = {}) {
  if (!node) return;
  chosen = node;
  const arrows = pane.querySelectorAll(`.edge[id^="${node.id}-"], .edge[id$="-${node.id}"]`);
  setClass("chosen", elementsOf(node));
  setClass("near", [...linked([...node.args, ...node.users]).flatMap(elementsOf), ...arrows]);
  showDetails(node);
  if (moveGraph) bringIntoView(node);
  const line = byId(`line-${node.id}`);
  if (moveText && line) {
    line.scrollIntoView({ block: "center" });
    byId("text").scrollLeft = 0;
  }
  history.replaceState(null, "", `#${encodeURIComponent(anchorOf(node))}`);
}

function nodeInAddress() {
  const typed = location.hash.slice(1);
  try {
    return nodeAtAnchor.get(typed.replace(/^%/, "")) ?? nodeAtAnchor.get(decodeURIComponent(typed));
  } catch {
    return undefined;
  }
}

pane.addEventListener("click", (event) => {
  const shape = event.target.closest(".node, .cluster");
  if (shape && dragged < 5) choose(nodeWithId.get(shape.id.replace("group-", "")), { moveGraph: false });
});
byId("text").addEventListener("click", (event) => {
  const mentioned = event.target.matches(".index") && nodeAtAnchor.get(event.target.textContent.slice(1));
  const owner = nodeWithId.get(event.target.closest("div")?.id.replace("line-", ""));
  choose(mentioned || owner, { moveText: Boolean(mentioned) && mentioned !== owner });
});
addEventListener("hashchange", () => choose(nodeInAddress()));

// Search

let hits = [];

function search(query) {
  const wanted = query.trim().toLowerCase();
  const exact = /^%?\d+$/.test(wanted) && nodeAtAnchor.get(wanted.replace("%", ""));
  const mentions = (node) => [node.name, node.op, node.span].some((text) => text?.toLowerCase().includes(wanted));
  hits = exact ? [exact] : wanted && !/^%\d+$/.test(wanted) ? inOrder.filter(mentions) : [];
  setClass("hit", hits.flatMap(elementsOf));
  showHit(0);
}

function showHit(position) {
  const at = (position + hits.length) % hits.length;
  const summary = hits.length ? `${at + 1} of ${hits.length}` : "no match";
  byId("hits").textContent = byId("search").value.trim() ? summary : "";
  choose(hits[at]);
}

byId("search").addEventListener("input", (event) => search(event.target.value));
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter") showHit(hits.indexOf(chosen) + (event.shiftKey ? -1 : 1));
  if (event.key === "Escape") event.target.blur();
});

// Keys and buttons

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

const toggleTheme = () => setTheme(document.documentElement.dataset.theme !== "dark");
const step = (by) => choose(inOrder.at((inOrder.indexOf(chosen) + by) % inOrder.length));
const follow = (side) => choose(chosen ? linked(chosen[side]).find((n) => byId(n.id)) : inOrder[0]);
const keys = {
  "/": () => byId("search").select(),
  ArrowUp: () => follow("args"),
  ArrowDown: () => follow("users"),
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: fit,
  t: toggleTheme,
};

addEventListener("keydown", (event) => {
  const action = keys[event.key];
  if (!action || event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
byId("fit").addEventListener("click", fit);
byId("theme").addEventListener("click", toggleTheme);

setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
fit();
const opening = nodeInAddress() ?? nodes.find((node) => ["first", "added", "changed", "removed"].includes(node.mark));
if (opening) {
  choose(opening);
} else if (camera.scale < READABLE && nodes.length) {
  const top = (node) => shapeOf(node).getBoundingClientRect().y;
  bringIntoView(nodes.reduce((a, b) => (top(b) < top(a) ? b : a)), 0.08);
}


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
  // The main function has no box, and in a text without a result it comes first.
  if (!chosen?.boxes.length) return go(nodes.find((node) => node.boxes.length));
  const reached = linked(chosen[side]);
  if (reached.length) siblings = reached;
  const owner = nodeWithId.get(chosen.frame);
  const isExit = linked(owner?.[side === "args" ? "params" : "result"] ?? []).includes(chosen);
  if (!isExit) return go(reached.find((node) => node.boxes[0] === node.id) ?? reached[0]);
  // Out of a function, the way leads through the call that opened it, and never round a recursion.
  const opener = boxesAround(chosen)[1];
  const through = side === "args" ? linked(opener?.args ?? []) : [opener];
  const ways = [...reached.filter((node) => through.includes(node)), ...reached, opener];
  go(ways.find((node) => node && !liesIn(node, chosen.frame)));
}

// The siblings are those of the last step, and so of no use once the user has gone elsewhere.
const stepAside = (event, by) => step(event.shiftKey ? (siblings.includes(chosen) ? siblings : []) : nodes, by);
const resultInside = () => linked(chosen?.result ?? [])[0];

// While a search has hits to step through, Enter belongs to it, wherever the user has gone since.
function enter(event) {
  if (hits.length > 1 || (hits.length && !resultInside())) stepHits(event.shiftKey ? -1 : 1);
  else go(resultInside() ?? chosen);
}

function leave() {
  if (byId("search").value) {
    byId("search").value = "";
    search();
  } else if (!byId("inside").hidden) {
    go(boxesAround(chosen)[chosen?.frame === "main" ? 0 : 1]);
  }
  byId("search").blur();
}

function switchText() {
  const other = byId("other-text").content;
  const shown = [...byId("text").childNodes];
  byId("text").replaceChildren(other);
  shown.forEach((line) => other.append(line));
  byId("form").ariaPressed = byId("form").ariaPressed !== "true";
  parts = findParts();
  markHits();
  choose(chosen);
}

const closeAll = () => go(boxesAround(chosen).at(-1));
const showKeys = () => byId("help").showModal();

function stepFindings(by) {
  step(findings, by);
  byId("findings").querySelector("li.current")?.scrollIntoView({ block: "nearest" });
}

const fit = () => [graph, body].forEach((camera) => camera.fit());
const zoom = (factor) => Camera.active.zoom(factor);
const keys = {
  "/": () => byId("search").select(),
  ArrowUp: () => follow("args"),
  ArrowDown: () => follow("users"),
  ArrowLeft: (event) => stepAside(event, -1),
  ArrowRight: (event) => stepAside(event, 1),
  Enter: enter,
  Escape: leave,
  n: () => stepFindings(1),
  p: () => stepFindings(-1),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: fit,
  r: switchText,
  t: toggleTheme,
  "?": showKeys,
};

addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]")) return;
  const isTaken = event.target === byId("search") || (event.key === "Enter" && event.target.matches("a, button"));
  if (!keys[event.key] || (isTaken && event.key !== "Escape") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key](event);
});
const buttons = { "zoom-in": keys["+"], "zoom-out": keys["-"], fit, form: switchText, theme: toggleTheme, keys: showKeys, close: closeAll };
for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
// A control that the mouse has used must not keep Enter to itself. A key's click has no `detail`.
addEventListener("click", (event) => event.detail && event.target.closest("a, button")?.blur(), { capture: true });

// A click may move what was under the pointer, so a second one must not reach what lies there now.
// It enters the box that the first one chose.
function guardDoubleClick(event) {
  if (event.detail < 2) {
    clickedCamera = null;
    return;
  }
  event.preventDefault();
  event.stopPropagation();
  if (!clickedCamera || event.detail > 2) return;
  go(resultInside());
  Camera.active = clickedCamera;
}

document.querySelector("main").addEventListener("click", guardDoubleClick, { capture: true });
addEventListener("resize", frameAll);

// `share` gives the part of the main area that lies left of the pointer, or below it.
function makeDraggable(id, property, share) {
  byId(id).addEventListener("pointerdown", (event) => byId(id).setPointerCapture(event.pointerId));
  byId(id).addEventListener("pointermove", (event) => {
    if (!byId(id).hasPointerCapture(event.pointerId)) return;
    const area = document.querySelector("main");
    area.style.setProperty(property, `${clamp(share(event, area.getBoundingClientRect()), 0.1, 0.9) * 100}%`);
    frameAll();
  });
}

makeDraggable("column-divider", "--left", (event, area) => (event.clientX - area.left) / area.width);
makeDraggable("row-divider", "--bottom", (event, area) => (area.bottom - event.clientY) / area.height);

const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
setTheme(remembered((storage) => storage.getItem("relayidx-theme")) ?? (isDark ? "dark" : "light"));
graph.show(drawings.get("main"));
if (location.hash || !findings.length) followAddress();
else go(findings[0]);

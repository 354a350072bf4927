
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
  const opener = openers.get(chosen?.frame); // Out of a function, the way leads through that call.
  const passed = chosen?.op ? [] : linked(opener?.args ?? []);
  const through = reached.find((node) => (side === "args" ? passed.includes(node) : node === opener));
  go(through ?? reached.find((node) => node.boxes[0] === node.id) ?? reached[0]);
}

function closeBody(call) {
  byId("inside").hidden = true;
  go(call);
}

function leave() {
  if (byId("search").value) {
    byId("search").value = "";
    search();
  } else if (!byId("inside").hidden) {
    closeBody(boxesAround(chosen)[chosen?.frame === "main" ? 0 : 1]);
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
  choose(chosen, { closely: false });
}

const closeAll = () => closeBody(boxesAround(chosen).at(-1));
const showKeys = () => byId("help").showModal();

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
  r: switchText,
  t: toggleTheme,
  "?": showKeys,
};

addEventListener("keydown", (event) => {
  if (byId("help").open) return;
  const isTaken = event.target === byId("search") || (event.key === "Enter" && event.target.matches("a, button"));
  if (!keys[event.key] || (isTaken && event.key !== "Escape") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key](event);
});
const buttons = { "zoom-in": keys["+"], "zoom-out": keys["-"], fit, form: switchText, theme: toggleTheme, keys: showKeys, close: closeAll };
for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
// A control that the mouse has used must not keep Enter to itself. A key's click has no `detail`.
addEventListener("click", (event) => event.detail && event.target.closest("a, button")?.blur(), { capture: true });

const resizing = new ResizeObserver(() => cameras().forEach((camera) => {
  if (camera.isFitted) camera.fit();
  boxesAround(chosen).forEach((box) => camera.reveal(box.id, false));
}));
[graph, body].forEach((camera) => resizing.observe(camera.pane));

const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
setTheme(remembered((storage) => storage.getItem("relayidx-theme")) ?? (isDark ? "dark" : "light"));
graph.show(drawings.get("main"));
if (location.hash || !findings.length) followAddress();
else go(findings[0], { closely: false });


// Search. What is typed is only previewed, and Enter finishes it.

let hitAt = 0; // It stays when another node is chosen, so that the search can go on.
let isTyping = false;

const markHits = () => setClass("hit", hits.flatMap((node) => [...node.boxes, `line-${node.id}`]));

// The name in an address, such as `#13`, or at the start of a line, such as `%13 =` or `lv3: R.Tensor`.
const nameIn = (typed) => typed.match(/^(?:#|let )?(.*?)(?:&in=|:\s|:$|\s*=|[,;]$|$)/)[1];

// The nodes whose line has this text, in either form and however it is wrapped.
function linesWith(typed) {
  const squeezed = (text) => text.replace(/\s/g, "");
  const lines = [byId("text"), byId("other-text").content].flatMap((form) => [...form.querySelectorAll("div[id]")]);
  const found = lines.filter((line) => squeezed(line.textContent).includes(squeezed(typed)));
  return linked(found.map((line) => ({ id: line.id.replace("line-", "") })));
}

// The nodes with this name in any function, where Relax writes `f:lv` or `q:7`, and Relay `x~2`.
function namesakesOf(name) {
  const bare = (anchor) => anchor.replace(/[:~]\d+$/, "").split(":").at(-1);
  const found = data.anchors.filter(([anchor]) => [anchor, bare(anchor)].some((each) => each.toLowerCase() === name));
  return linked(found.map(([, id]) => ({ id })));
}

// A pasted line goes first, then the exact name, its namesakes, the operators, and last the weights.
function hitsFor(typed) {
  const name = nameIn(typed).replace(/^cls\./, "@");
  if (!name) return [];
  const pasted = typed.includes("(") ? linesWith(typed) : [];
  const exact = [typed.startsWith("#") ? nodeAt(name) : nodeAtAnchor.get(name.replaceAll("%", ""))].filter(Boolean);
  const isNumber = /^\d+$/.test(name);
  if (/^(new:)?%\d+$/.test(name) || (isNumber && exact.length)) return [...new Set([...pasted, ...exact])];
  const wanted = typed.replace(/^(R|cls)\.(?=.)/, "").toLowerCase(); // Only Relax's text has these, not its nodes.
  const isOtherIndex = (text) => isNumber && /%\d/.test(text);
  const mentions = nodes.filter((node) => [node.name, node.op, node.span].some((text) => text?.toLowerCase().includes(wanted) && !isOtherIndex(text)));
  const namesakes = namesakesOf(name.replace("%", "").toLowerCase());
  return [...new Set([...pasted, ...exact, ...namesakes, ...mentions.filter((node) => node.op), ...mentions])];
}

function countHit(at) {
  hitAt = at;
  byId("hits").textContent = hits.length ? `${at + 1} of ${hits.length}` : "no match";
}

function search() {
  const typed = byId("search").value.trim();
  hits = hitsFor(typed);
  markHits();
  isTyping = Boolean(typed);
  if (!typed) return followAddress();
  countHit(0);
  openAsIn(typed); // The `%2` on the way to `%29` must not say under which call that is shown.
  choose(hits[0]);
}

// All the hits of one search share an entry in the history.
function stepHits(by) {
  const after = (at) => (at + by + hits.length) % hits.length;
  if (!isTyping || by < 0) hitAt = after(hitAt);
  if (!isTyping && hits[hitAt] === chosen) hitAt = after(hitAt); // The user has walked there.
  countHit(hitAt);
  (isTyping ? visit : go)(hits[hitAt]);
  isTyping = false;
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !hits.length) return;
  stepHits(event.shiftKey ? -1 : 1);
  byId("search").blur();
});

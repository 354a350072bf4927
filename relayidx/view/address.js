
// The address. A click or a finished search adds an entry to the history, and a key does not.

// In a function with several calls, `#9&in=2` says under which one it is shown.
function fullAddressOf(node) {
  const boxes = boxesAround(node);
  const others = boxes.filter((box) => !node.boxes.includes(box.id));
  return addressOf(node) + others.map((call) => `&in=${addressOf(call).slice(1)}`).join("");
}

function go(node, write = "replaceState") {
  if (!node) return;
  choose(node);
  if (location.hash !== fullAddressOf(node)) history[write](null, "", fullAddressOf(node));
  if (!byId("search").value) byId("hits").textContent = "";
}

const visit = (node) => go(node, "pushState");

// Each node under the ways in which its name reaches an address: as we write it, or as a browser passes on what was typed.
// An address is never decoded, because the `%37` in `new:%37` would become a 7.
const asTyped = (text) => new URL(`about:blank#${text}`).hash.slice(1);
const spellings = [
  ...data.anchors.map(([anchor, id]) => [anchor, nodeWithId.get(id)]),
  ...data.anchors.map(([, id]) => [nodeWithId.get(id).name, nodeWithId.get(id)]),
];
const nodeAtAddress = new Map([encodeURIComponent, asTyped].flatMap((spell) => spellings.map(([text, node]) => [spell(text), node])).reverse());
const nodeAt = (typed) => nodeAtAnchor.get(typed.replace(/^%/, "")) ?? nodeAtAddress.get(asTyped(typed));

// Each function is shown under the call that the address names, or else under its first.
function openAsIn(address) {
  openers.clear();
  for (const call of address.split("&in=").slice(1).map(nodeAt).filter((each) => each?.opens)) openers.set(call.opens, call);
}

function followAddress() {
  const [typed] = location.hash.slice(1).split("&in=");
  const node = nodeAt(typed);
  openAsIn(location.hash);
  choose(node);
  byId("hits").textContent = typed && !node ? `no match for #${typed}` : "";
}

addEventListener("hashchange", followAddress);
addEventListener("click", (event) => {
  const mention = event.target.closest("[data-id]");
  if (mention?.href && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
  if (mention) event.preventDefault(); // The browser would do nothing for the address that it already has.
  const line = event.target.closest("#text div");
  visit(nodeWithId.get(mention?.dataset.id ?? line?.id.replace("line-", "")));
});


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

function nodeAt(typed) {
  try {
    return nodeAtAnchor.get(typed.replace(/^%/, "")) ?? nodeAtAnchor.get(decodeURIComponent(typed).replace("%", ""));
  } catch {
    return undefined; // It is not an address that we wrote.
  }
}

function followAddress() {
  const [typed, ...calls] = location.hash.slice(1).split("&in=");
  const node = nodeAt(typed);
  openers.clear();
  for (const call of calls.map(nodeAt).filter((each) => each?.opens)) openers.set(call.opens, call);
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

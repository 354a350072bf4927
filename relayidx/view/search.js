
// Search. What is typed is only previewed, and Enter finishes it.

let viewBeforeSearch = null; // Null unless a search is being typed.

const markHits = () => setClass("hit", hits.flatMap((node) => [...node.boxes, `line-${node.id}`]));

function hitsFor(wanted) {
  const mentions = (node) => [node.name, node.op, node.span].some((text) => text?.toLowerCase().includes(wanted));
  const names = data.anchors.filter(([anchor]) => anchor.toLowerCase() === wanted.replace("%", ""));
  const exact = linked(names.map(([, id]) => ({ id })));
  const isIndex = /^%\d+$/.test(wanted) || (/^\d+$/.test(wanted) && exact.length);
  const rank = (node) => (exact.includes(node) ? 0 : node.op ? 1 : 2); // Weights come last.
  const found = wanted && !isIndex ? nodes.filter((node) => mentions(node) || exact.includes(node)) : exact;
  return found.sort((a, b) => rank(a) - rank(b));
}

function countHit(at) {
  byId("hits").textContent = hits.length ? `${at + 1} of ${hits.length}` : "no match";
}

// Each key starts from the same view, so that the keys before it leave no trace.
function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  hits = hitsFor(wanted);
  markHits();
  graph.view = viewBeforeSearch ??= graph.view;
  if (wanted) {
    countHit(0);
    choose(hits[0], { closely: hits.length === 1 });
  } else {
    viewBeforeSearch = null;
    followAddress();
  }
}

// All the hits of one search share an entry in the history.
function stepHits(by) {
  const isFirst = viewBeforeSearch !== null;
  const at = (hits.indexOf(chosen) + (isFirst && by > 0 ? 0 : by) + hits.length) % hits.length;
  viewBeforeSearch = null;
  countHit(at);
  (isFirst ? visit : go)(hits[at]);
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !hits.length) return;
  stepHits(event.shiftKey ? -1 : 1);
  byId("search").blur();
});

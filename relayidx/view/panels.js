
// The data, and the panels that are made of it.

const data = JSON.parse(byId("data").textContent);
const nodes = data.nodes; // In the order of execution.
const nodeWithId = new Map(nodes.map((node) => [node.id, node]));
const nodeAtAnchor = new Map(data.anchors.map(([anchor, id]) => [anchor, nodeWithId.get(id)]));
const anchors = new Map([...data.anchors].reverse().map(([anchor, id]) => [id, anchor]));
const addressOf = (node) => `#${encodeURIComponent(anchors.get(node.id))}`;
const linked = (links) => [...new Set(links.map((link) => nodeWithId.get(link.id)).filter(Boolean))];
const findings = linked(data.lists.flatMap((list) => list.entries));

// A click on an element with `data-id` chooses that node. The address is for a new tab.
function leadingTo(node, link) {
  link.href = addressOf(node);
  link.dataset.id = node.id;
  return link;
}

function linkTo(link) {
  const node = nodeWithId.get(link.id);
  const text = link.change ? `${link.name} (${link.change} arrow)` : link.name;
  return node ? leadingTo(node, element("a", {}, text)) : element("span", { title: "It is not drawn on this page" }, text);
}

const piecesOf = (words) => words.map((word) => (typeof word === "string" ? word : linkTo(word)));
const opOf = (node) => (node.op === node.name ? "" : node.op); // A global function's is its name.
const signOf = (link) => nodeWithId.get(link.id)?.mark?.sign ?? "";
const signedLinkTo = (link) => element("span", {}, `${signOf(link)} `, linkTo(link));

function showDetails(node) {
  byId("details").scrollTop = 0;
  if (!node) return byId("details").replaceChildren(element("p", {}, "Choose a node in the graph or the text. ", element("kbd", {}, "?"), " lists the keys."));
  const rows = [
    ...node.remarks.map((remark) => ["note", [element("span", {}, ...piecesOf(remark))]]),
    ["compared with", [node.twins.join("; ")]],
    ["look inside at", node.inside.map(signedLinkTo)],
    ...node.evidence.flatMap(evidenceRows),
    ["now", [node.now.length && element("pre", {}, ...piecesOf(node.now))]],
    ["box", node.boxes[0] === node.id ? [] : node.boxes.length ? [element("span", {}, "none of its own; it is shown in ", linkTo(nodeWithId.get(node.boxes[0])))] : ["none"]],
    ["type", [node.type]],
    ["arguments", node.args.map(linkTo)],
    ["users", node.users.map(linkTo)],
    ["runs", node.runs.map(linkTo)],
    ["parameters", node.params.map(linkTo)],
    ["result", node.result.map(linkTo)],
    ["operators", [node.operators.join(", ")]],
    ["span", [node.span]],
    ["attributes", node.attrs.map((text) => element("code", {}, text))],
    ["line", [node.is_added ? `${node.line} of the other file` : node.line]],
  ].filter(([, cells]) => cells[0]);
  const list = rows.flatMap(([term, cells]) => [element("dt", {}, term), element("dd", {}, ...cells)]);
  byId("details").replaceChildren(element("h2", {}, `${node.name}  ${opOf(node)}`), element("dl", {}, ...list));
}

function plotOf({ title, values }) {
  const bars = Object.entries(values).map(([id, value]) => [nodeWithId.get(id), Number(value)]);
  const most = Math.max(0, ...bars.map(([, value]) => value).filter(Number.isFinite));
  const spelt = (value) => (Number.isFinite(value) ? Number(value.toPrecision(3)) : "not finite");
  const links = bars.map(([node, value], at) => {
    const bar = leadingTo(node, element("a", { title: `${node.name}: ${spelt(value)}` }));
    const height = Number.isFinite(value) ? value && Math.max(value / most, 0.03) : 1;
    // Where bars are too many to stand side by side, the higher one is in front.
    bar.style.cssText = `--height: ${height * 100}%; --at: ${at}; --count: ${bars.length}; z-index: ${Math.ceil(height * 1000)}`;
    bar.dataset.node = node.id;
    return bar;
  });
  const caption = element("figcaption", {}, `${title}${most ? `, up to ${spelt(most)}` : ""}, in the order of execution`);
  return element("figure", {}, caption, element("div", { className: "plot" }, ...links));
}

function listOf({ title, total, entries }) {
  const items = entries.map((entry) => {
    const node = nodeWithId.get(entry.id);
    const op = node ? opOf(node) : "";
    const lead = entry.name ? [signedLinkTo(entry), ` ${op}${op && entry.words.length ? ": " : ""}`] : [];
    const item = element("li", {}, ...lead, ...piecesOf(entry.words), node?.boxes.length ? "" : " (it has no box)");
    if (node) item.dataset.node = node.id;
    return item;
  });
  const heading = element("h2", {}, `${title} (${entries.length}${entries.length < total ? ` of ${total}` : ""})`);
  byId("lists").append(element("button", { onclick: () => heading.scrollIntoView() }, heading.textContent));
  return [heading, element("ol", {}, ...items)];
}

byId("legend").querySelectorAll("a").forEach((link) => leadingTo(nodeWithId.get(link.dataset.id), link));
byId("findings").append(...data.plots.filter((plot) => Object.values(plot.values).some(Boolean)).map(plotOf), ...data.lists.flatMap(listOf));
document.body.classList.toggle("with-maps", nodes.some((node) => node.evidence.length));
byId("findings").hidden = !byId("findings").hasChildNodes();

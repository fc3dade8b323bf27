"use strict";

// The forward and gradient graphs, side by side.

function graphView(func) {
  func.panes ??= makePanes(func.nodes ?? []);
  if (func.panes.length === 0) return empty("This function computes nothing.");
  const legend = html("div", { class: "bar" }, ["forward", "gradient", "update", "variable", "pruned"].map((kind) => chip(kind)),
    html("span", { class: "faint" }, func.plan ? "Click a box to see its line, and to unfold it." : "The model has errors, so this is the graph as it was built."));
  return html("div", { class: "graphs" }, legend, html("div", { class: "panes" }, func.panes.map((pane) => paneView(pane, func.panes))));
}

function makePanes(nodes) {
  for (const node of nodes) {
    Object.assign(node, { operands: (node.args ?? []).map((i) => nodes[i]), users: [], path: node.path ?? [] });
    for (const operand of node.operands) operand.users.push(node);
  }
  // A node folds with the others of its scope, and then with those of the same call.
  // A variable goes where its first user goes.
  for (const node of nodes) {
    const like = node.kind === "variable" ? node.users[0] : node;
    node.backward = like.kind === "gradient" || like.kind === "update";
    node.folds = node.path.map((label) => ({ label, key: `scope ${label}` }));
    if (like.call) node.folds.push({ label: like.call, key: `call ${like.call} ${placeName(like.place)}` });
  }
  return [["Forward", false], ["Gradient and update", true]].flatMap(([title, backward]) => {
    const own = nodes.filter((node) => node.backward === backward);
    if (own.length === 0) return [];
    const root = group("", own, 0);
    unfoldSome(root);
    return [{ title, root }];
  });
}

function paneView(pane, panes) {
  pane.canvas = html("div", { class: "canvas" });
  const button = (label, open) => html("button", { click: () => { setOpen(pane.root, open); draw(pane, panes); } }, label);
  draw(pane, panes);
  return html("section", { class: "pane" },
    html("div", { class: "bar" }, html("h2", {}, pane.title), button("Fold", false), button("Unfold all", true)), pane.canvas);
}

function draw(pane, panes) {
  const { root } = pane;
  const frames = [];
  const boxes = [];
  const margin = 40; // for the edges that bow out
  pane.holder = new Map(); // the box that shows each node
  arrange(root);
  (function place(parent, left, top) {
    for (const box of parent.children) {
      Object.assign(box, { left: left + box.x, top: top + box.y });
      box.element = drawBox(box);
      box.element.addEventListener("click", () => choose(box, pane, panes));
      (box.open ? frames : boxes).push(box);
      if (box.open) place(box, box.left, box.top);
      else for (const node of box.nodes) pane.holder.set(node, box);
    }
  })(root, margin, 0);

  pane.edges = boxes.flatMap((to) => {
    const sources = new Set(to.nodes.flatMap((node) => node.operands.map((operand) => pane.holder.get(operand))));
    return [...sources].filter((from) => from && from !== to).map((from) => ({ from, to, element: drawEdge(from, to, root.width / 2 + margin) }));
  });
  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0 0L6 3L0 6z" }));
  pane.canvas.replaceChildren(svg("svg", { width: root.width + 2 * margin, height: root.height },
    arrow, [...frames, ...pane.edges, ...boxes].map((item) => item.element)));
}

const nameOf = (box) => box.scope || box.label;

const isPruned = (box) => box.nodes.every((node) => node.pruned || (node.kind === "variable" && node.users.every((user) => user.pruned)));

function drawBox(box) {
  const kind = isPruned(box) ? "pruned" : box.nodes.at(-1).kind;
  const state = box.open ? "open" : box.children ? "folded" : "";
  const [label, detail] = box.open ? [`▾ ${shorten(box.label, metrics.label)}`] : captions(box);
  return svg("g", { class: `box selectable ${kind} ${state}`, transform: `translate(${box.left} ${box.top})` },
    svg("title", {}, box.label),
    svg("rect", { width: box.width, height: box.height, rx: 5 }),
    svg("text", { x: 8, y: 15 }, label),
    detail && svg("text", { x: 8, y: 27, class: "faint" }, detail));
}

// drawEdge joins neighbours directly. A longer edge bows away from the middle, round what lies between.
function drawEdge(from, to, middle) {
  let [x1, x2] = [from, to].map((box) => box.left + box.width / 2);
  const [y1, y2] = [from.top + from.height, to.top];
  const lean = (box, toward) => Math.max(-box.width / 3, Math.min(toward / 4, box.width / 3));
  let bow = 0;
  if (y2 - y1 > metrics.height + 2 * metrics.gapY - 1) bow = (x1 + x2 < 2 * middle ? -1 : 1) * Math.min(70 + (y2 - y1) / 12, 130);
  [x1, x2] = [x1 + lean(from, x2 - x1 + bow), x2 + lean(to, x1 - x2 + bow)];
  const rise = Math.min((y2 - y1) / 2, 60);
  return svg("path", {
    class: isPruned(to) ? "edge pruned" : "edge",
    d: `M${x1} ${y1}C${x1 + bow} ${y1 + rise} ${x2 + bow} ${y2 - rise} ${x2} ${y2}`,
  });
}

// choose selects a box, and folds or unfolds it. Its corner stays where it is on the screen.
function choose(box, pane, panes) {
  if (box.children) {
    const before = box.element.getBoundingClientRect();
    box.open = !box.open;
    draw(pane, panes);
    const after = box.element.getBoundingClientRect();
    pane.canvas.scrollBy(after.left + after.width / 2 - before.left - before.width / 2, after.top - before.top);
  }
  const inside = new Set(box.nodes);
  const outside = (list) => box.nodes.flatMap((node) => node[list]).filter((node) => !inside.has(node));
  const [operands, users] = [outside("operands"), outside("users")];
  const holders = (nodes) => nodes.map((node) => panes.map((p) => p.holder.get(node)).find(Boolean));
  const labels = (nodes) => some(holders(nodes).map((b) => (b.nodes.at(-1).kind === "gradient" ? `${nameOf(b)} (gradient)` : nameOf(b))));
  mark("selected", [box.element]);
  mark("related", [...holders([...operands, ...users]), ...pane.edges.filter((e) => e.from === box || e.to === box)].map((item) => item.element));

  const last = box.nodes.at(-1);
  const ops = box.nodes.filter((node) => node.kind !== "variable");
  show({
    title: nameOf(box),
    facts: {
      kind: isPruned(box) ? "pruned: nothing needs it, so it never runs" : last.kind,
      [box.children ? "holds" : "op"]: some(ops.map((node) => node.label)),
      scope: box.children ? "" : last.path.join("."),
      result: last.type,
      reads: labels(operands),
      constants: box.children ? "" : last.numbers?.join(", "),
      "read by": labels(users),
    },
    places: (ops.length > 0 ? ops : box.nodes).map((node) => node.place),
  });
}

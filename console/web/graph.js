// Draws operators over the nodes that run them: a lane for each node, and data flowing to the right.

import { html, note, svg } from "./dom.js";

const [BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW, LABELS, GAP] = [140, 40, 176, 48, 170, 8];
const MIN_LANE = 76;
const MAX_LETTERS = 20;
const NOWHERE = "no node";

const clipped = (text) => (text.length > MAX_LETTERS ? `${text.slice(0, MAX_LETTERS - 1)}…` : text);
const nodesOf = (operator) => (operator.nodes.length > 0 ? operator.nodes : [NOWHERE]);

function layOut(operators) {
  const depths = [];
  for (const { inputs } of operators) depths.push(Math.max(-1, ...inputs.map((it) => depths[it])) + 1);
  let top = 0;
  const lanes = [...new Set(operators.flatMap(nodesOf))].sort().map((node) => {
    const [boxes, rowsUsed] = [new Map(), []];
    operators.forEach((operator, index) => {
      if (!nodesOf(operator).includes(node)) return;
      const depth = depths[index];
      const row = rowsUsed[depth] ?? 0;
      rowsUsed[depth] = row + 1;
      boxes.set(index, { x: LABELS + depth * COLUMN, y: top + (MIN_LANE - BOX_HEIGHT) / 2 + row * ROW });
    });
    const lane = { node, boxes, top, height: MIN_LANE + (Math.max(...rowsUsed.filter(Boolean)) - 1) * ROW };
    top += lane.height + GAP;
    return lane;
  });
  return { lanes, width: LABELS + (Math.max(...depths) + 1) * COLUMN - 20, height: top - GAP };
}

function edge(from, to, isRemote) {
  const [x1, y1, x2, y2] = [from.x + BOX_WIDTH, from.y + BOX_HEIGHT / 2, to.x, to.y + BOX_HEIGHT / 2];
  const d = `M${x1} ${y1}H${x2 - 36}C${x2 - 14} ${y1} ${x2 - 26} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4`;
  return svg("path", { class: isRemote ? "edge remote" : "edge", d });
}

// An operator that runs on several nodes reads its own node's input. One on its own reads all.
function edgesInto(lane, lanes, operators) {
  return [...lane.boxes].map(([index, box]) =>
    operators[index].inputs.map((input) =>
      (operators[index].nodes.length > 1 ? [lane] : lanes)
        .filter((source) => source.boxes.has(input))
        .map((source) => edge(source.boxes.get(input), box, source !== lane)),
    ),
  );
}

function operatorBox({ label, target }, { x, y }) {
  const [kind, place] = label.split(" at ");
  return svg(
    "g",
    {},
    svg("title", {}, [label, target].filter(Boolean).join(": ")),
    svg("rect", { class: "operator", x, y, width: BOX_WIDTH, height: BOX_HEIGHT, rx: 6 }),
    svg("text", { x: x + 8, y: y + 17 }, clipped(kind)),
    svg("text", { class: "note", x: x + 8, y: y + 32 }, clipped(target ?? place ?? "")),
  );
}

// `remarks` gives a node's lines, each as [text, whether it is bad].
export function graph(operators, remarks) {
  if (operators.length === 0) return note("No node has loaded it yet.");
  const { lanes, width, height } = layOut(operators);
  const band = ({ node, top, height }) => [
    svg("rect", { class: "lane", x: 0, y: top, width, height, rx: 8 }),
    svg("text", { class: "name", x: 12, y: top + 20 }, clipped(node)),
    remarks(node).map(([text, isBad], line) =>
      svg("text", { class: isBad ? "note bad" : "note", x: 12, y: top + 37 + line * 15 }, text),
    ),
  ];
  const spoken = operators.map((it) => `${it.label} on ${nodesOf(it).join(", ")}`).join("; ");
  const drawing = svg(
    "svg",
    { class: "graph", width, height, role: "img", "aria-label": spoken },
    lanes.map(band),
    lanes.map((lane) => edgesInto(lane, lanes, operators)),
    lanes.map((lane) => [...lane.boxes].map(([index, box]) => operatorBox(operators[index], box))),
  );
  return [
    html("div", { class: "scrolls", tabindex: 0 }, drawing),
    drawing.querySelector(".remote") && note("Dashed lines cross the network."),
  ];
}

import { get } from "../api.js";
import { badge, failure, figures, link, listing, note, panel, problem, silent, table } from "../dom.js";
import { NONE, bytes, count, duration } from "../format.js";
import { graph } from "../graph.js";

const SHOWN_LINES = 20;

async function overview() {
  const { workers, unreachable } = await get("workers");
  const cells = {
    Worker: (it) => [link("workers", it.name), failure(it.error)],
    State: (it) => badge(it.state),
    Node: (it) => `${it.node ?? NONE}${it.pin ? " (pinned)" : ""}`,
    "Emits to": (it) => it.streams.join(", ") || NONE,
    "#Results": (it) => count(it.results),
    "#Emitted": (it) => count(it.emitted),
    "#Restarts": (it) => count(it.restarts),
    "#Memory": (it) => bytes(it.memory_bytes),
    "#Lag": (it) => duration(it.lag_ms),
  };
  const list = table(workers, cells, "There are no workers. Add one with roost worker deploy FILE.");
  return panel("Deployed", list, silent(unreachable));
}

async function detail(name) {
  const path = `workers/${encodeURIComponent(name)}`;
  const [worker, { lines }] = await Promise.all([get(path), get(`${path}/logs`)]);
  const remarks = (node) =>
    node === worker.node
      ? [[`stream, ${bytes(worker.memory_bytes)}`], [`lag ${duration(worker.lag_ms)}`], [worker.error ? "failing" : "", true]]
      : [["forwards events"]];
  const line = (it) => `${new Date(it.time_ms).toLocaleTimeString()}  ${it.text}`;
  return [
    figures(
      ["State", worker.state, worker.node && `on ${worker.node}`, worker.state === "failing"],
      ["Memory", bytes(worker.memory_bytes), "of its process"],
      ["Lag", duration(worker.lag_ms)],
      ["Results", count(worker.results), `${count(worker.emitted)} emitted, ${count(worker.set_aside)} set aside`],
      ["Restarts", count(worker.restarts)],
    ),
    worker.error && problem(worker.error),
    panel("Operators", graph(worker.graph, remarks)),
    panel("Placement", worker.explanation ? listing(worker.explanation) : note("It has not been placed yet.")),
    panel("Log", lines.length > 0 ? listing(lines.slice(-SHOWN_LINES).map(line).join("\n")) : note("It has printed nothing.")),
    panel("Text", listing(worker.text)),
  ];
}

export default (name) =>
  name ? { title: `Worker ${name}`, live: () => detail(name) } : { title: "Workers", live: overview };

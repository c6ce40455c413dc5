import { get, post } from "../api.js";
import { chart } from "../chart.js";
import { badge, columns, figures, html, note, outlet, panel, problem, silent, success, table } from "../dom.js";
import { NONE, bytes, count, duration, percent, rough } from "../format.js";

const BID_LIMIT_MS = 10;
const ROUTES = ["bid", "app", "count", "events", "notice", "sync"];

function summary({ slots, served, moving, queue_depth, oldest_unflushed_ms, last_flush, ...view }) {
  const sinceFlush = last_flush && Math.max(0, view.now_ms - last_flush.finished_at_ms);
  const isLate = sinceFlush > 3 * view.flush_every_ms;
  const waited = oldest_unflushed_ms === null ? NONE : `≤ ${duration(oldest_unflushed_ms)}`;
  return figures(
    ["Slots served", `${served} of ${slots}`, moving > 0 ? `${moving} moving` : "none moving", served < slots],
    ["Queue depth", count(queue_depth), "keys that wait for the flush"],
    ["Oldest unflushed write", waited, `a flush every ${duration(view.flush_every_ms)}`, isLate],
    last_flush
      ? ["Last flush", `${duration(sinceFlush)} ago`, `${count(last_flush.written)} keys in ${duration(last_flush.duration_ms)}`, isLate]
      : ["Last flush", NONE, "none yet"],
  );
}

function traffic(samples) {
  if (!samples) return panel("Traffic", note("This process has no router. A router's console shows its traffic."));
  const [seen, times] = [samples.slice(1), samples.slice(1).map((it) => it.at_ms)];
  const routes = ROUTES.filter((route) => seen.some((it) => it.routes[route]));
  if (routes.length === 0) {
    return panel("Traffic", note("No requests in the last five minutes. To see some, start with roost up --demo."));
  }
  const series = (route, name, value) => ({ name, colour: ROUTES.indexOf(route), values: seen.map(value) });
  const rate = (route, of) => (it, at) => ((it.routes[route]?.[of] ?? 0) * 1000) / Math.max(1, it.at_ms - samples[at].at_ms);
  const rates = routes.map((route) => series(route, route, rate(route, "requests")));
  const main = routes[0];
  const latencies = ["p50", "p99", "max"].map((name, colour) => ({
    ...series(main, name, (it) => it.routes[main]?.[`${name}_ms`]),
    colour: [2, 0, 3][colour],
  }));
  const last = (route) => seen.findLast((it) => it.routes[route]).routes[route];
  const now = (route, of) => rough(rate(route, of)(seen.at(-1), seen.length - 1));
  return [
    columns(
      panel("Requests a second, at this router", chart({ title: "Request rate", times, series: rates, unit: "/s" })),
      panel(`Latency of ${main} requests, in ms`, chart({ title: "Latency", times, series: latencies, unit: " ms", limit: BID_LIMIT_MS })),
    ),
    panel(
      "Routes",
      table(routes, {
        Route: (route) => route,
        "#Requests/s": (route) => now(route, "requests"),
        "#Errors/s": (route) => now(route, "errors"),
        "#p50": (route) => duration(last(route).p50_ms),
        "#p99": (route) => duration(last(route).p99_ms),
        "#Slowest": (route) => duration(last(route).max_ms),
      }),
    ),
  ];
}

function nodeTable(nodes, vitals, drain) {
  const load = (node) => {
    const own = vitals.nodes.find((it) => it.name === node.name);
    if (!own) return NONE;
    const title = `CPU ${percent(own.usage.cpu)}, memory ${percent(own.usage.memory)}, network ${percent(own.usage.network)}`;
    return [html("meter", { value: own.load, high: 0.8, optimum: 0, title, "aria-label": title }), percent(own.load)];
  };
  const button = ({ name }) =>
    html("button", { class: "quiet", id: `drain-${name}`, "aria-label": `Drain ${name}`, onclick: () => drain(name) }, "Drain");
  const cells = {
    Node: (it) => it.name,
    State: (it) => badge(it.state === "draining" && it.slots === 0 ? "drained" : it.state),
    Address: (it) => it.address,
    Load: load,
    "#Slots": (it) => `${it.slots}${it.warming > 0 ? ` (${it.warming} warming)` : ""}`,
    Lease: (it) => (it.state === "revoked" ? "revoked" : `${duration(it.lease_ms)}, renewed ${count(it.renewals)} times`),
    "#Keys": (it) => count(it.keys),
    "#Memory": (it) => bytes(it.bytes),
    "#Unshipped": (it) => bytes(it.unshipped_bytes),
    Action: (it) => it.state === "serving" && button(it),
  };
  return table(nodes, cells, "No node has joined. Start one with roost node.");
}

export default function cluster() {
  const result = outlet();
  function drain(name) {
    if (!confirm(`Move all users away from ${name}? It takes none again until it is restarted.`)) return;
    result.show(async () => {
      await post(`nodes/${encodeURIComponent(name)}/drain`);
      return success(`${name} was told to hand its users over.`);
    });
  }
  async function live() {
    // The router's own figures matter most when the backend is away.
    const [view, vitals, { samples }] = await Promise.all([get("cluster").catch((it) => it), get("nodes"), get("traffic")]);
    if (view instanceof Error) return [problem(`Cannot read the cluster's state: ${view.message}`), traffic(samples)];
    return [summary(view), panel("Nodes", nodeTable(view.nodes, vitals, drain), silent(vitals.unreachable)), traffic(samples)];
  }
  return { title: "Cluster", before: result.element, live };
}

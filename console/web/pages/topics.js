import { get, post } from "../api.js";
import { code, failure, link, panel, silent, table } from "../dom.js";
import { NONE, bytes, clipped, count, duration, rough, sum } from "../format.js";

const SHOWN_EVENTS = 20;

function topicTable(topics, nodes) {
  const streams = (topic) => nodes.flatMap((it) => it.streams).filter((it) => it.topic === topic.name);
  const schema = (topic) => Object.entries(Object.assign({}, ...streams(topic).map((it) => it.schema)));
  const cells = {
    Topic: (it) => link("topics", it.name),
    "#Events/s": (it) => rough(sum(streams(it).map((stream) => stream.events_per_second))),
    "#Bytes/s": (it) => bytes(sum(streams(it).map((stream) => stream.bytes_per_second))),
    "#Retained": (it) => count(it.retained),
    "#Size": (it) => bytes(it.bytes),
    "#Kept for": (it) => duration(it.retention_ms),
    Schema: (it) => code(schema(it).map(([name, type]) => `${name}: ${type}`).join(", ") || NONE),
    "Used by": (it) => it.tasks.join(", ") || NONE,
  };
  return table(topics, cells, "There are no topics. Publish to one with roost topic publish.");
}

function subscriptionTable(subscriptions) {
  const cells = {
    Subscription: (it) => [it.name, failure(it.error)],
    Topic: (it) => it.topic ?? "detached",
    Delivery: (it) => it.delivery,
    "#Backlog": (it) => count(it.backlog),
    "#Outstanding": (it) => count(it.outstanding),
    "#Oldest": (it) => (it.backlog > 0 ? duration(it.oldest_age_ms) : NONE),
  };
  return table(subscriptions, cells, "There are no subscriptions.");
}

async function overview() {
  const [{ topics, subscriptions }, { nodes, unreachable }] = await Promise.all([get("topics"), get("nodes")]);
  return [
    panel("Topics", topicTable(topics, nodes), silent(unreachable)),
    panel("Subscriptions", subscriptionTable(subscriptions)),
  ];
}

async function newestEvents(name) {
  const { messages } = await post(`topics/${encodeURIComponent(name)}/tail`, JSON.stringify({ last: SHOWN_EVENTS }));
  const cells = {
    Published: (it) => new Date(it.publish_time).toLocaleString(),
    User: (it) => (it.user ? link("users", it.user) : NONE),
    Data: (it) => code(clipped(it.event ?? `in base64: ${it.data}`)),
  };
  return panel("Newest events", table(messages.toReversed(), cells, "It holds no events."));
}

export default (name) => (name ? { title: `Topic ${name}`, live: () => newestEvents(name) } : { title: "Topics", live: overview });

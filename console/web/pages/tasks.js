import { get, post } from "../api.js";
import { badge, failure, figures, form, html, link, listing, outlet, panel, problem, silent, success, table, warning } from "../dom.js";
import { NONE, bytes, count, duration } from "../format.js";
import { graph } from "../graph.js";

const EXAMPLE = `register task Searches {
  window("searches", range 10 minutes, every event)
  -> group by u = $.user into {user: u, value: count($)}
  -> tofeature("searches_10m");
}`;

async function overview() {
  const { tasks, unreachable } = await get("tasks");
  const cells = {
    Task: (it) => [link("tasks", it.name), failure(it.error)],
    State: (it) => badge(it.state),
    Mode: (it) => it.mode ?? NONE,
    "Runs on": (it) => it.nodes.join(", ") || NONE,
    "#Events": (it) => count(it.events),
    "#Failed": (it) => count(it.failed),
    "#Memory": (it) => bytes(it.memory_bytes),
    "#Lag": (it) => duration(it.lag_ms),
  };
  return panel("Running", table(tasks, cells, "There are no tasks. Submit one below."), silent(unreachable));
}

function editor() {
  const result = outlet();
  const text = html("textarea", { id: "text", rows: 9, required: true, spellcheck: "false" }, EXAMPLE);
  const language = html("select", {}, html("option", { value: "jsflow" }, "JsFlow"), html("option", { value: "sql" }, "SQL"));
  async function send(verb) {
    const reply = await post(`tasks?file=query.${language.value}${verb === "check" ? "&check" : ""}`, text.value);
    const warnings = reply.warnings?.map(warning);
    if (verb === "check") return [success(`Valid: ${[...reply.valid, ...reply.streams].join(", ")}. Nothing was changed.`), warnings];
    const outcome = (it) => (it.error ? problem(`${it.name}: ${it.error}`) : success(link("tasks", it.name), ` is ${it.state}.`));
    return [reply.tasks.map(outcome), reply.streams?.map((it) => success(`Declared ${it}.`)), warnings];
  }
  const buttons = html(
    "div",
    { class: "row" },
    html("label", {}, "Language", language),
    html("button", { class: "quiet", value: "check" }, "Check"),
    html("button", { value: "submit" }, "Submit"),
  );
  const submit = (verb) => result.show(() => send(verb));
  return panel("Submit a task", form(submit, html("label", {}, "A task of the same name is replaced", text), buttons, result.element));
}

async function detail(name) {
  const task = await get(`tasks/${encodeURIComponent(name)}`);
  const remarks = (node) => {
    const own = task.explanations.find((it) => it.node === node);
    if (!own) return [["forwards events"]];
    return [[`${own.mode}, ${bytes(own.memory_bytes)}`], [`lag ${duration(own.lag_ms)}`], [own.error ? "failing" : "", true]];
  };
  const [first] = task.explanations;
  return [
    figures(
      ["State", task.state, task.scope, task.state === "failing"],
      ["Mode", task.mode ?? NONE],
      ["Memory", bytes(task.memory_bytes), "estimated"],
      ["Lag", duration(task.lag_ms)],
      ["Events", count(task.events), `${count(task.late)} late, ${count(task.failed)} failed`],
    ),
    task.error && problem(task.error),
    panel("Operators", graph(task.graph, remarks)),
    panel("Text", listing(task.text)),
    first && panel(`Plan on ${first.node}`, listing(first.explanation)),
  ];
}

export default (name) =>
  name ? { title: `Task ${name}`, live: () => detail(name) } : { title: "Tasks", live: overview, after: editor() };

import { get } from "../api.js";
import { address, code, form, html, note, panel, table } from "../dom.js";
import { clipped } from "../format.js";

async function user(id) {
  const { user, node, keys, features, truncated } = await get(`users/${encodeURIComponent(id)}`);
  const pairs = (all, heading, whenEmpty) =>
    table(Object.entries(all), { [heading]: ([name]) => code(name), Value: ([, value]) => code(clipped(value)) }, whenEmpty);
  return [
    note(code(user), ` lives on ${node}.`),
    truncated && note("Some keys are left out, as this user has too much. roost export has them all."),
    panel("Features", pairs(features, "Feature", "No task keeps a feature for this user.")),
    panel("Keys", pairs(keys, "Key", "This user has no keys.")),
  ];
}

export default function users(id) {
  const input = html("input", { id: "user", value: id, required: true, autofocus: true, spellcheck: "false" });
  const lookUp = () => location.assign(address("users", input.value.trim()));
  const fields = html("div", { class: "row" }, html("label", {}, "User id", input), html("button", {}, "Look up"));
  const hint = note("The value of the cookie roost_uid, a bid request's buyeruid, or an event's user.");
  return { title: "Users", before: panel("Look up a user", form(lookUp, fields), hint), live: id && (() => user(id)) };
}

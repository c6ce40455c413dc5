import { post } from "../api.js";
import { badge, code, figures, form, html, link, note, outlet, panel, table } from "../dom.js";
import { NONE, duration, money } from "../format.js";

const EXAMPLE = { id: "1", imp: [{ id: "1", banner: { w: 300, h: 250 } }], user: { buyeruid: "ann" } };

function verdicts(reply) {
  const cells = {
    Campaign: (it) => it.campaign,
    Verdict: (it) => badge(it.won ? "won" : it.reason),
    Why: (it) => it.why ?? `with the creative ${it.creative}`,
    "#Price (CPM)": (it) => (it.price == null ? NONE : money(it.price, reply.currency)),
    Features: (it) => (Object.keys(it.features ?? {}).length > 0 ? code(JSON.stringify(it.features)) : NONE),
  };
  return [
    figures(
      ["Answer", reply.no_bid ? "no bid" : "bid", reply.no_bid],
      ["User", reply.user ? link("users", reply.user) : "none", reply.context_only && `opted out: ${reply.context_only}`],
      ["Deadline", duration(reply.deadline_ms)],
    ),
    reply.impressions.map((it) => panel(`Impression ${it.id}`, table(it.campaigns, cells, "There are no campaigns."))),
    reply.truncated && note("Some campaigns are left out, as there are too many."),
  ];
}

export default function explain() {
  const result = outlet();
  const text = html("textarea", { id: "request", rows: 8, required: true, spellcheck: "false" }, JSON.stringify(EXAMPLE));
  const ask = () => result.show(async () => verdicts(await post("bids/explain", text.value)));
  const button = html("div", { class: "row" }, html("button", {}, "Explain"), note("Nothing is bid, spent or counted."));
  const before = panel("Why a request gets its answer", form(ask, html("label", {}, "An OpenRTB bid request", text), button));
  return { title: "Explain a bid", before, after: result.element };
}

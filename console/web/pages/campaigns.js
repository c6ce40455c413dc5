import { get } from "../api.js";
import { badge, figures, html, panel, problem, silent, table } from "../dom.js";
import { NONE, count, money, percent, sum } from "../format.js";

function campaignTable(campaigns, spends) {
  const spent = (it) =>
    spends.find((own) => own.campaign === it.id && own.currency === it.currency) ?? { spend: 0, impressions: 0 };
  function budget(it) {
    if (it.daily_budget == null) return "none";
    const used = spent(it).spend / it.daily_budget || 0;
    return [html("meter", { value: used, "aria-label": "Budget used" }), `${percent(used)} of ${money(it.daily_budget, it.currency)}`];
  }
  const cells = {
    Campaign: (it) => it.id,
    State: (it) => badge(it.state),
    "#Price (CPM)": (it) => money(it.price, it.currency),
    "#Impressions": (it) => count(spent(it).impressions),
    "#Spend": (it) => money(spent(it).spend, it.currency),
    "Daily budget": budget,
  };
  const ordered = campaigns.toSorted((a, b) => spent(b).spend - spent(a).spend);
  return table(ordered, cells, "There are no campaigns. Start Roost with --campaigns FILE.");
}

function reasonTable({ no_bids = {}, meanings }) {
  const reasons = Object.entries(no_bids).filter(([, times]) => times > 0).sort((a, b) => b[1] - a[1]);
  const total = sum(reasons.map(([, times]) => times));
  const cells = {
    Reason: ([name]) => name,
    "#Requests": ([, times]) => count(times),
    Share: ([, times]) => [html("meter", { value: times / total, "aria-label": "Share" }), percent(times / total)],
    Meaning: ([name]) => meanings[name],
  };
  return table(reasons, cells, "No request has gone without a bid.");
}

async function live() {
  const [book, spend, bids] = await Promise.all([get("campaigns"), get("spend"), get("bids")]);
  const shown = (...values) => (values.includes(undefined) ? NONE : count(sum(values)));
  const { bid, no_bid, deadline, overload, unavailable } = bids.requests;
  return [
    figures(
      ["Bids", shown(bid), "since this router started"],
      ["No-bids", shown(no_bid), "by choice"],
      ["Missed", shown(deadline, overload, unavailable), "late, shed or without a node"],
      ["Billed", shown(bids.notices?.bill), `${shown(bids.notices?.click)} clicked`],
    ),
    book.error && problem(book.error),
    panel(`Spend on ${spend.day}, UTC`, campaignTable(book.campaigns, spend.campaigns)),
    panel("Why there was no bid", reasonTable(bids), silent(bids.unconfirmed)),
  ];
}

export default () => ({ title: "Campaigns", live });

import { get } from "../api.js";
import { badge, figures, html, panel, problem, silent, table } from "../dom.js";
import { NONE, count, money, percent, sum } from "../format.js";

function lookUp(spends, kind) {
  const byName = new Map(spends.map((it) => [`${it.currency}:${it[kind]}`, it]));
  return (it) => byName.get(`${it.currency}:${it.id}`) ?? { spend: 0, impressions: 0 };
}

function budgetCell(budget, spend, currency) {
  if (budget == null) return "none";
  const used = spend / budget || 0;
  return [html("meter", { value: used, "aria-label": "Budget used" }), `${percent(used)} of ${money(budget, currency)}`];
}

// `kind` is "campaign" or "advertiser".
function spendTable(kind, firstCells, ...answers) {
  const [rows, ...spends] = answers.map((answer) => answer[`${kind}s`]);
  const [today, ever] = spends.map((all) => lookUp(all, kind));
  const cells = {
    ...firstCells,
    "#Impressions": (it) => count(today(it).impressions),
    "#Spend": (it) => money(today(it).spend, it.currency),
    "Daily budget": (it) => budgetCell(it.daily_budget, today(it).spend, it.currency),
    "Lifetime budget": (it) => budgetCell(it.lifetime_budget, ever(it).spend, it.currency),
  };
  const ordered = rows.toSorted((a, b) => today(b).spend - today(a).spend);
  return table(ordered, cells, "There are no campaigns. Start Roost with --campaigns FILE.");
}

const CAMPAIGN_CELLS = {
  Campaign: (it) => it.id,
  State: (it) => badge(it.state),
  "#Price (CPM)": (it) => money(it.price, it.currency),
};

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
  const [bids, ...books] = await Promise.all(["bids", "campaigns", "spend", "spend?day=all"].map((path) => get(path)));
  const [book] = books;
  const shown = (...values) => (values.includes(undefined) ? NONE : count(sum(values)));
  const { bid, no_bid, deadline, overload, unavailable, app } = bids.requests;
  return [
    figures(
      ["Bids", shown(bid), "since this router started"],
      ["No-bids", shown(no_bid), "by choice"],
      ["Missed", shown(deadline, overload, unavailable, app), "late, shed, or without a node or a price"],
      ["Billed", shown(bids.notices?.bill), `${shown(bids.notices?.click)} clicked`],
    ),
    book.error && problem(book.error),
    panel("Spend today", spendTable("campaign", CAMPAIGN_CELLS, ...books)),
    book.advertisers.length > 0 && panel("Advertisers", spendTable("advertiser", { Advertiser: (it) => it.id }, ...books)),
    panel("Why there was no bid", reasonTable(bids), silent(bids.unconfirmed)),
  ];
}

export default () => ({ title: "Campaigns", live });

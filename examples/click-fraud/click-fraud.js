// Reports a user who clicks five times within ten seconds.

export const queries = {
  clicks: "SELECT user, campaign FROM clicks WHERE user IS NOT NULL",
};

export const streams = [
  { create: "CREATE STREAM fraud (user string NOT NULL, reason string)", rate: 1 },
];

const MOST_CLICKS = 4;
const WITHIN_MS = 10_000;

// Each user's recent clicks. A Map keeps its order, so the longest silent user is first.
const recent = new Map();

export function onResult(click, queryId, { ts }) {
  const user = String(click.user);
  const times = [...(recent.get(user) ?? []).filter((time) => time > ts - WITHIN_MS), ts];
  recent.delete(user);
  if (times.length > MOST_CLICKS) {
    emit("fraud", { user, reason: `${times.length} clicks in ${WITHIN_MS / 1000} s` });
  } else {
    recent.set(user, times);
  }
  for (const [silent, own] of recent) {
    if (own.at(-1) > ts - WITHIN_MS) break;
    recent.delete(silent);
  }
}

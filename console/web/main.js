// Shows the page that the address names, and keeps it up to date.
//
// A page has a `title`, and may have: `live`, a function whose content is fetched again every
// second; and `before` and `after`, content that is built once, such as forms.

import { hasToken, useToken } from "./api.js";
import { form, html, note, panel, problem, update } from "./dom.js";
import campaigns from "./pages/campaigns.js";
import cluster from "./pages/cluster.js";
import explain from "./pages/explain.js";
import tasks from "./pages/tasks.js";
import topics from "./pages/topics.js";
import users from "./pages/users.js";
import workers from "./pages/workers.js";

const PAGES = new Map(Object.entries({ cluster, topics, tasks, workers, campaigns, users, explain }));
const REFRESH_MS = 1000;
const main = document.querySelector("main");
const pause = document.querySelector("#pause");
let isPaused = false;

function addressed() {
  const [key, ...rest] = location.hash.slice(1).split("/");
  try {
    return [key || "cluster", decodeURIComponent(rest.join("/"))];
  } catch {
    return [key, rest.join("/")];
  }
}

function show({ title, before, live, after }) {
  document.title = `${title} · Roost`;
  const heading = html("h1", { tabindex: -1 }, title);
  const alerts = html("div", { class: "stack" });
  const content = html("div", { class: "stack" }, live && note("Loading…"));
  main.replaceChildren(...[heading, before ?? [], alerts, content, after ?? []].flat());
  (main.querySelector("[autofocus]") ?? heading).focus();
  if (live) keepFresh(live, content, alerts);
}

async function keepFresh(live, content, alerts) {
  let loadedAt;
  for (let isFirst = true; content.isConnected; isFirst = false) {
    if (isFirst || !(isPaused || document.hidden)) {
      try {
        update(content, await live());
        update(alerts, []);
        loadedAt = new Date();
      } catch (error) {
        const age = loadedAt && note(`What follows is from ${loadedAt.toLocaleTimeString()}.`);
        update(alerts, [problem(error.message), age]);
        if (!loadedAt) update(content, []);
      }
      content.classList.toggle("stale", alerts.hasChildNodes());
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

function navigate() {
  const [key, name] = addressed();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${key}` ? "page" : null;
  }
  show(PAGES.get(key)?.(name) ?? { title: "No such page", before: note("The pages are listed above.") });
}

function askForToken() {
  if (document.querySelector("#token")) return;
  const token = html("input", { id: "token", type: "password", required: true, pattern: " *[!-~]+ *", autofocus: true });
  const signIn = () => {
    useToken(token.value.trim());
    navigate();
  };
  const fields = html("div", { class: "row" }, html("label", {}, "Admin token", token), html("button", {}, "Sign in"));
  const before = panel(
    "This admin listener needs its token",
    form(signIn, hasToken() && problem("That token is wrong."), fields),
    note("It is the setting admin_token. This tab keeps it until it is closed."),
  );
  show({ title: "Sign in", before });
}

pause.onclick = () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume updates" : "Pause updates";
};
addEventListener("hashchange", navigate);
addEventListener("unauthorized", askForToken);
navigate();

// Reports a visitor who stayed long on a page.

export const queries = {
  long: "SELECT user, page, seconds FROM views WHERE seconds > 55",
};

export const streams = [{ create: "CREATE STREAM readers (user string NOT NULL, page string)", rate: 5 }];

export function onResult({ user, page }) {
  emit("readers", { user, page });
}

// Numbers and values, as people read them.

const MAX_SHOWN_LETTERS = 2000;

export const NONE = "–";

export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });
export const percent = (share) => `${Math.round(share * 100)}%`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const rough = (value) =>
  value >= 100 ? count(value) : value.toLocaleString("en", { maximumSignificantDigits: 2 });

function scaled(value, units) {
  const [name, size] = units.findLast(([, size]) => value >= size) ?? units[0];
  return `${rough(value / size)} ${name}`;
}

export const bytes = (value) =>
  scaled(value, ["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [name, 1024 ** power]));

export const duration = (ms) =>
  scaled(ms, [["ms", 1], ["s", 1e3], ["min", 6e4], ["h", 36e5], ["days", 864e5]]);

export const money = (amount, currency) =>
  `${Number(amount).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 })} ${currency}`;

export function clipped(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length > MAX_SHOWN_LETTERS ? `${text.slice(0, MAX_SHOWN_LETTERS)}…` : text;
}

// Calls the admin API. Paths are relative, so that a proxy may serve the console under a prefix.

const TOKEN = "roost-admin-token";
const READ_TIMEOUT_MS = 8_000;
const ACTION_TIMEOUT_MS = 60_000;

export const useToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

// A double would round a feature's 64-bit integer.
function keepLargeIntegers(key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

async function call(method, path, body, timeoutMs) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  let response, text;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    response = await fetch(`v1/${path}`, { method, body, headers, signal });
    text = await response.text();
  } catch {
    throw new Error("Roost does not answer.");
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const isJson = response.headers.get("content-type")?.startsWith("application/json");
  const reply = isJson ? JSON.parse(text, keepLargeIntegers) : {};
  if (response.ok && isJson) return reply;
  throw new Error(reply.error?.message ?? reply.error ?? `Roost answered ${response.status}.`);
}

export const get = (path) => call("GET", path, undefined, READ_TIMEOUT_MS);
export const post = (path, body) => call("POST", path, body, ACTION_TIMEOUT_MS);

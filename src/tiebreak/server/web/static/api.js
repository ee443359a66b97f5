// Calls to the JSON routes.

class Raw {
  constructor(text) {
    this.text = text;
  }
}

/** JSON text to send as it is, since parsing would round big integers. Throws if it is not JSON. */
export function raw(text) {
  JSON.parse(text);
  return new Raw(text);
}

export function stringify(value) {
  if (value instanceof Raw) return value.text;
  if (Array.isArray(value)) return `[${value.map(stringify)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const fields = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${fields.map(([key, item]) => `${JSON.stringify(key)}:${stringify(item)}`)}}`;
}

/** The URL of a JSON route, from its segments. */
export const apiUrl = (...segments) =>
  [document.documentElement.dataset.root.replace(/\/$/, ""), ...segments.map(encodeURIComponent)].join("/");

/** Return the response, or throw an Error whose message is the server's reason. */
export async function request(method, url, body, { seen, ...options } = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = isJson ? { "content-type": "application/json" } : {};
  // A tab left open must not act in another workspace, or as another person, because the browser has since signed in.
  const { home, user } = document.documentElement.dataset;
  const workspace = home.split("/").pop();
  if (workspace !== "-") headers["x-tenant-id"] = workspace;
  if (user) headers["x-page-user"] = user;
  if (seen) headers["x-seen"] = seen;
  const response = await fetch(url, { method, headers, body: isJson ? stringify(body) : body, ...options }).catch(
    (error) => {
      throw error.name === "AbortError" ? error : new Error("The server could not be reached. Try again.");
    },
  );
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw Object.assign(new Error(reply.detail ?? `The server answered ${response.status}.`), { status: response.status });
}

/** Return the parsed reply. Take IDs and counts from it, but not users' JSON. */
export async function send(method, url, body, options) {
  const text = await (await request(method, url, body, options)).text();
  return text ? JSON.parse(text) : null;
}

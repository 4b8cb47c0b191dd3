// Calls to the JSON API.

// Local storage belongs to this port alone. The token leaves the address bar, where a screenshot would show it.
const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", `/${location.hash}`);
}
const token = localStorage.getItem("token");
const NO_ANSWER = "The server does not answer. Start gaitfuse serve again, and open the address that it prints.";

/** An API address with the token in it, which pictures, videos and downloads need. */
export function address(path, query = {}) {
  return `/api${path}?${new URLSearchParams({ ...query, token })}`;
}

function refusal(status, text) {
  const body = text.startsWith("{") ? JSON.parse(text) : { error: "The server failed. Its output has more." };
  return Object.assign(new Error(body.error), { status, arguments: body.arguments ?? [] });
}

export async function call(method, path, { query, body } = {}) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const request = fetch(`/api${path}?${new URLSearchParams(query)}`, { method, headers, body: JSON.stringify(body) });
  const response = await request.catch(() => Promise.reject(new Error(NO_ANSWER)));
  const text = await response.text();
  if (!response.ok) throw refusal(response.status, text);
  if (method !== "GET") dispatchEvent(new Event("changed"));
  return text ? JSON.parse(text) : null;
}

export const get = (path, query) => call("GET", path, { query });

/** Send one recording's files. Only XMLHttpRequest reports an upload's progress. */
export function upload(files, query, signal, onProgress) {
  return new Promise((resolve, reject) => {
    const form = new FormData();
    for (const file of files) form.append("file", file, file.name);
    const request = new XMLHttpRequest();
    request.open("POST", address("/recordings", query));
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error("The upload was interrupted. Add the recording again."));
    request.onabort = () => resolve(null);
    request.onload = () => {
      if (request.status >= 400) return reject(refusal(request.status, request.responseText));
      dispatchEvent(new Event("changed"));
      resolve(JSON.parse(request.responseText));
    };
    signal.onabort = () => request.abort();
    request.send(form);
  });
}

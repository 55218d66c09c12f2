// Requests to the server. They go one at a time and in order, and are retried until answered.

import { createElement, showDialog, sleep } from "./dom.js";
import { config, createId, requestRender, state } from "./state.js";

const RETRY_DELAY = 1500;
let queue = Promise.resolve();

export function postJson(name, parameters, options = {}) {
  return fetch(`api/${name}`, {
    method: "POST",
    headers: { "X-XSRFToken": config.xsrf_token, "Content-Type": "application/json" },
    body: JSON.stringify({ page_id: state.pageId, author: state.author || config.default_author, ...parameters }),
    ...options,
  });
}

async function postUntilAnswered(name, getParameters) {
  for (;;) {
    try {
      const response = await postJson(name, getParameters());
      const reply = await response.json().catch(() => ({}));
      state.summary = reply.summary ?? state.summary;
      if (response.status === 403 && !reply.error) state.connectionError = "You are logged out. Log in to Jupyter in another tab.";
      else if (response.status > 500) state.connectionError = reply.error ?? "The server does not answer.";
      else {
        state.connectionError = "";
        return response.ok ? reply : { ...reply, error: reply.error ?? reply.message ?? `Error ${response.status}.` };
      }
    } catch {
      state.connectionError = "The server does not answer.";
    }
    requestRender();
    await sleep(RETRY_DELAY);
  }
}

/** If `parameters` is a function, it is called when the request is sent. */
export function sendRequest(name, parameters = {}) {
  const result = queue.then(() => postUntilAnswered(name, typeof parameters === "function" ? parameters : () => parameters));
  queue = result.then(() => sleep(0)); // the next request's parameters may depend on this reply
  return result.finally(requestRender);
}

/**
 * Send a change. It counts as pending until the server has answered. The server ignores a repeated
 * `change_id`, so a retry is safe. With `undoEntry`, Z can revert the change.
 */
export async function sendChange(name, parameters, undoEntry, resolveConflict = () => false) {
  const change = { ...parameters, change_id: createId() };
  if (undoEntry) state.undoStack.push(Object.assign(undoEntry, { changeId: change.change_id }));
  state.pendingChanges.add(change);
  requestRender();
  let reply = await sendRequest(name, change);
  while (reply.error && (await resolveConflict(reply))) reply = await sendRequest(name, { ...change, version: reply.version });
  state.pendingChanges.delete(change);
  if (reply.error) state.undoStack = state.undoStack.filter((entry) => entry !== undoEntry);
  else state.hasSaved = true;
  requestRender();
  return reply;
}

/** Send a change, and show any refusal. Resolve with the last reply. */
export function saveChange(name, parameters, title, undoEntry) {
  return sendChange(name, parameters, undoEntry, ({ error, version }) => {
    const buttons = version ? { "": "Keep theirs", replace: "Replace it with mine" } : { "": "OK" };
    return showDialog(`Not saved: ${title}`, [createElement("p", { className: "bad refusal" }, error)], buttons, true);
  });
}

/** Resolve with the reply to an upload. `onProgress` gets the fraction that has been sent. */
export function uploadFile(kind, file, onProgress) {
  const limit = config.upload_limits[kind];
  if (file.size > limit) return Promise.resolve({ error: `${file.name} is larger than the limit of ${limit / 1e6} MB.` });
  return new Promise((resolve) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("PUT", `uploads/${kind}/${encodeURIComponent(file.name)}`);
    request.setRequestHeader("X-XSRFToken", config.xsrf_token);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onloadend = () => resolve(request.status === 200 ? request.response
      : { error: request.response?.message ?? `${file.name} could not be uploaded. If it is a folder, zip it first.` });
    request.send(file);
  });
}

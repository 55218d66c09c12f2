// Elements, dialogs and toasts. Strings become text; only HTML from the server is parsed.

/** Milliseconds for which a card or an alert must be on screen before Enter acts on it. */
export const MIN_DISPLAY_TIME = 800;

export const select = (selector) => document.querySelector(selector);
export const formatNumber = (value) => (value == null ? "–" : String(Math.round(value * 100) / 100));
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export const parseHtml = (html) => createElement("template", { innerHTML: html }).content;
export const createKey = (name) => createElement("kbd", {}, name);
export const createField = (label, input) => createElement("label", {}, label, input);
export const createButton = (key, label, onclick, properties = {}) =>
  createElement("button", { type: "button", onclick, ...properties }, createKey(key), label);

/** Replace the children only if they differ, so that polling disturbs no click, focus or scroll. */
export function updateChildren(parent, ...children) {
  const isEqual = children.length === parent.childNodes.length && children.every((child, index) => child.isEqualNode(parent.childNodes[index]));
  if (!isEqual) parent.replaceChildren(...children);
  return !isEqual;
}

export function showToast(text) {
  const toast = createElement("p", { className: "toast", role: "status" }, text);
  select(".toast")?.remove();
  document.body.append(toast);
  setTimeout(() => toast.remove(), 3500);
}

/** Open `form` in a modal dialog, which is removed when it closes. */
export function openModal(form) {
  const dialog = createElement("dialog", {}, form);
  dialog.addEventListener("close", () => dialog.remove());
  dialog.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.tagName !== "TEXTAREA") return;
    event.preventDefault();
    form.requestSubmit(form.querySelector(".primary"));
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Resolve with the value of the button that closed the dialog, or with "" after Escape.
 * An alert opens unasked, so it ignores Enter until typing has paused.
 */
export function showDialog(title, content, buttons = { ok: "Save", "": "Cancel" }, isAlert = false) {
  const footer = createElement("footer", {}, ...Object.entries(buttons).map(([value, label], index) =>
    createElement("button", { value, formNoValidate: !value, className: index ? "" : "primary" }, label)));
  const form = createElement("form", isAlert ? { tabIndex: -1 } : {}, createElement("h2", {}, title), ...content, footer);
  const dialog = openModal(form);
  if (isAlert) {
    let lastKeyTime = performance.now();
    form.focus();
    form.onkeydown = (event) => {
      if (event.key === "Enter" && event.target === form && event.timeStamp - lastKeyTime > MIN_DISPLAY_TIME) {
        event.preventDefault();
        form.requestSubmit(footer.firstChild);
      }
      lastKeyTime = event.timeStamp;
    };
  }
  return new Promise((resolve) => {
    dialog.onclose = () => resolve("");
    form.onsubmit = (event) => {
      event.preventDefault();
      resolve(event.submitter.value);
      dialog.close();
    };
  });
}

// Pages and dialogs that the server renders. Attributes declare what their forms do:
//   form[data-action]     submitting it calls that action with the form's values
//   form[data-preview]    editing it renders the element with that selector again, from its values
//   input[data-upload]    choosing or dropping a file uploads it, and submits the form with its id
//   button[data-dialog]   opens the form in the <template> with that id

import { sendChange, sendRequest, uploadFile } from "./api.js";
import { loadRows, openCard, setMain, showMessage } from "./cards.js";
import { createElement, openModal, parseHtml, select, showToast, sleep } from "./dom.js";
import { config, getCurrentTab, requestRender, state } from "./state.js";

const PREVIEW_DELAY = 250; // milliseconds without a further edit
let shownHtml = "", uploadCount = 0;

function parsePage(html) {
  const content = parseHtml((shownHtml = html));
  if (config.is_read_only) for (const control of content.querySelectorAll("form[data-action] :is(input, select, button)")) control.disabled = true;
  for (const input of content.querySelectorAll("[name=time_zone]")) input.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  return content;
}

export async function openPage() {
  const isStillShown = showMessage("Opening…", true);
  const reply = await sendRequest("get_page", { name: state.view });
  if (!isStillShown()) return;
  shownHtml = "";
  if (reply.error) showMessage(reply.error);
  else setMain(parsePage(reply.html));
}

/** Render the open page again. Polling leaves alone a page on which the user has begun an edit. */
export async function refreshPage(isForced = false) {
  const { view } = state;
  const reply = await sendRequest("get_page", { name: view });
  if (view !== state.view || state.isLoading || reply.error) return;
  const isEdited = uploadCount > 0 || select("#main [data-edited]");
  if (isForced || (reply.html !== shownHtml && !isEdited)) select("#main").replaceChildren(parsePage(reply.html));
  requestRender();
}

const readForm = (form, submitter) => Object.fromEntries([...new FormData(form, submitter)].filter(([, value]) => typeof value === "string"));
const serializeForm = (form) => String(new URLSearchParams(readForm(form)));

function showFormError(form, text) {
  form.querySelector(".error")?.remove();
  if (text) form.append(createElement("p", { className: "error", role: "alert" }, text));
  form.querySelector(".error")?.scrollIntoView({ block: "nearest" });
}

async function updatePreview(form) {
  const selector = form.dataset.preview, fields = serializeForm(form);
  select(selector).inert = true; // it no longer matches the form
  await sleep(PREVIEW_DELAY);
  if (fields !== serializeForm(form)) return;
  const reply = await sendRequest("get_page", { name: state.view, form: fields });
  if (!form.isConnected || fields !== serializeForm(form)) return;
  showFormError(form, reply.error);
  if (!reply.error) select(selector).replaceWith(parseHtml(reply.html).querySelector(selector));
}

async function submitForm(form, submitter) {
  const { view, card } = state;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const reply = await sendChange(form.dataset.action, readForm(form, submitter));
  form.ariaBusy = null;
  if (reply.error && form.isConnected && !reply.is_conflict) return showFormError(form, reply.error);
  form.closest("dialog")?.close();
  if (reply.error) showToast(`Not saved: ${reply.error}`);
  if (view !== state.view) return;
  if (reply.location && reply.location !== location.hash) location.hash = reply.location;
  else if (!getCurrentTab().emptyText) await refreshPage(true);
  else await Promise.all([card && card === state.card && openCard(card.id), loadRows()]);
}

async function uploadAndSubmit(input, file) {
  const { form } = input, progress = createElement("progress", { value: 0, ariaLabel: `Uploading ${file.name}` });
  showFormError(form, "");
  input.after(progress);
  uploadCount++;
  const reply = await uploadFile(input.dataset.upload, file, (fraction) => (progress.value = fraction));
  uploadCount--;
  progress.remove();
  input.value = "";
  if (reply.error) return showFormError(form, reply.error);
  form.elements.upload_id.value = reply.upload_id;
  await (form.dataset.preview ? updatePreview(form) : submitForm(form));
}

export function installFormHandlers() {
  addEventListener("submit", (event) => {
    event.preventDefault();
    if (event.target.dataset.action) submitForm(event.target, event.submitter);
  });
  addEventListener("input", ({ target }) => {
    if (target.form && (!target.dataset.upload || target.form.dataset.preview)) target.form.dataset.edited = "";
    if (target.dataset.upload) target.files.length && uploadAndSubmit(target, target.files[0]);
    else if (target.form?.dataset.preview) updatePreview(target.form);
    else if (target.dataset.submit != null) target.form.requestSubmit();
  });
  addEventListener("click", ({ target }) => {
    const templateId = target.closest("[data-dialog]")?.dataset.dialog;
    if (templateId) openModal(document.getElementById(templateId).content.firstElementChild.cloneNode(true));
    target.closest("[data-close]")?.closest("dialog").close();
  });
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    const { files } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault(); // the browser would leave the page for the file
    const input = select("dialog[open] [data-upload]") ?? select("#main [data-upload]:enabled");
    if (!input) showToast("Drop submissions on the Grade page, and a grade file on the Export page.");
    else if (files.length > 1) showFormError(input.form, "Drop one file at a time, or zip them first.");
    else uploadAndSubmit(input, files[0]);
  });
}

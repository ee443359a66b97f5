// Brings a form up to date with what others have saved since its page was opened. See http/stale_edits.py.
import { all, dataOf, fillIn, labelOf, make, on } from "./dom.js";

/** By form: what was stored when it was last brought up to date, and the values that its dialog was opened with. */
const lastRead = new WeakMap();
const fills = new WeakMap();

const fieldsOf = (form) => all(":is(input, select, textarea)[name]", form);
const methodOf = (form) => dataOf(form).api.split(" ")[0];

/** Each box of a list counts alone, so two people who tick different boxes do not clash. */
const keyOf = (field) => (field.type === "checkbox" ? `${field.name}=${field.value}` : field.name);

function valuesOf(form) {
  const counted = fieldsOf(form).filter((field) => field.type !== "radio" || field.checked);
  return new Map(counted.map((field) => [keyOf(field), field.type === "checkbox" ? field.checked : field.value]));
}

/** A hidden field has no default to go back to, once a script has set it. */
const rendered = new WeakMap();
function noteHiddenValues() {
  for (const field of all("form[data-api] [type=hidden]")) if (!rendered.has(field)) rendered.set(field, field.value);
}
noteHiddenValues();
document.addEventListener("swapped", noteHiddenValues);

function asOpened(form) {
  const copy = form.cloneNode(true);
  HTMLFormElement.prototype.reset.call(copy);
  const hidden = all("[type=hidden]", form);
  for (const [at, field] of all("[type=hidden]", copy).entries()) field.value = rendered.get(hidden[at]) ?? field.value;
  fillIn(copy, fills.get(form) ?? {});
  return valuesOf(copy);
}

/** A page may have several forms for one URL. The fixed body of a PUT says what it is about. */
const identityOf = (form) => [dataOf(form).api, methodOf(form) === "PUT" && dataOf(form).body, fieldsOf(form)[0]?.name].join();

async function counterpart(form) {
  if (dataOf(form).reread === "") return;
  const response = await fetch(dataOf(form).reread ?? location.href, { headers: { accept: "text/html" } }).catch(() => ({ status: 503 }));
  if (response.status >= 500) throw new Error("The server could not be reached. Try again.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = all("form[data-api]", page).find((each) => identityOf(each) === identityOf(form));
  const fill = fills.get(form);
  if (!fresh || !fill) return fresh;
  const ids = all("[type=hidden]", form).map(({ name }) => name).filter((name) => name in fill);
  const offered = all(`[data-open="${form.closest("dialog").id}"][data-fill]`, page).map(({ dataset }) => JSON.parse(dataset.fill));
  const same = ids.length && offered.find((each) => ids.every((name) => each[name] === fill[name]));
  fillIn(fresh, same || fill);
  return fresh;
}

/** Give `field` the value of its counterpart `theirs`, which may be a choice that this page did not offer. */
function take(field, theirs) {
  if (field.type === "checkbox") field.checked = theirs.checked;
  else if (field.type === "radio") for (const each of fieldsOf(field.form)) each.checked = each.name === field.name ? each.value === theirs.value : each.checked;
  else {
    if (field.options && ![...field.options].some(({ value }) => value === theirs.value)) field.add(new Option(wording(theirs), theirs.value));
    field.value = theirs.value;
  }
}

const wording = (field) => field.selectedOptions?.[0]?.text ?? field.value;

function offerChoice(field, theirs) {
  const [useTheirs, keepMine] = ["Use theirs", "Keep mine"].map((text) => make("button", { class: "button small", type: "button" }, text));
  const choice = make(
    "div",
    { class: "clash", role: "group", "aria-label": `The other edit of ${labelOf(field)}`, "data-field": field.name },
    make("b", {}, "Someone else has saved this meanwhile:"),
    make("pre", { tabindex: 0 }, wording(theirs) || "(empty)"),
    make("div", { class: "row" }, useTheirs, keepMine),
  );
  choice.onclick = (event) => {
    event.preventDefault(); // it is inside the field's label
    if (event.target === useTheirs) take(field, theirs);
    else if (event.target !== keepMine) return;
    choice.remove();
    if (!field.form.querySelector(".clash")) field.form.querySelector(".form-error").hidden = true;
    field.focus();
  };
  field.parentElement.append(choice);
}

function merge(form, fresh) {
  const [base, mine, stored] = [lastRead.get(form) ?? asOpened(form), valuesOf(form), valuesOf(fresh)];
  for (const theirs of fieldsOf(fresh).filter((field) => field.type !== "radio" || field.checked)) {
    const key = keyOf(theirs);
    const field = fieldsOf(form).find((each) => keyOf(each) === key);
    if (!field) {
      form.querySelector(".form-error").before(theirs.closest("label") ?? theirs);
      continue;
    }
    if (stored.get(key) === base.get(key)) continue;
    Object.assign(field.dataset, theirs.dataset);
    field.parentElement.querySelector(":scope > .clash")?.remove();
    if (mine.get(key) === base.get(key)) take(field, theirs);
    else if (mine.get(key) !== stored.get(key)) offerChoice(field, theirs);
  }
  lastRead.set(form, stored);
  for (const name of ["seen", "body"]) if (name in dataOf(fresh)) dataOf(form)[name] = dataOf(fresh)[name];
}

/** Call `send` once the form holds both people's changes, or throw if this person has yet to choose between them. */
export async function sendUpToDate(form, send, triesLeft = 3) {
  if (!["PATCH", "PUT"].includes(methodOf(form)) && !dataOf(form).seen) return send();
  const fresh = await counterpart(form);
  if (fresh) merge(form, fresh);
  const clashing = all(".clash", form).map(({ dataset }) => labelOf(fieldsOf(form).find(({ name }) => name === dataset.field)));
  if (clashing.length) {
    throw new Error(`Not saved yet: someone else has also changed ${new Intl.ListFormat("en").format(clashing)}. Choose what to keep, or combine the two, then save again.`);
  }
  try {
    return await send();
  } catch (error) {
    if (error.status !== 412) throw error;
    if (fresh && triesLeft) return sendUpToDate(form, send, triesLeft - 1);
    throw new Error("Not saved: someone has changed or removed this since the page was opened. Copy what you typed, then reload.");
  }
}

on("sent", "form[data-api]", (form) => lastRead.set(form, valuesOf(form)));

on("opened", "dialog", (dialog, { detail: fill }) => {
  if (!Object.keys(fill ?? {}).length) return;
  for (const form of all("form[data-api]", dialog)) {
    fills.set(form, fill);
    lastRead.delete(form);
    for (const choice of all(".clash", form)) choice.remove();
  }
});

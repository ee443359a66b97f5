// The form that starts an ad hoc comparison.
import { apiUrl, raw, send } from "../web/api.js";
import { on } from "../web/dom.js";
import { bodyOf, onSubmit } from "../web/forms.js";

on("change", "#ad-hoc [name=connection]", (select) => {
  const { model } = select.form.elements;
  const models = JSON.parse(select.selectedOptions[0].dataset.models);
  const wasSuggested = [...(model.list?.options ?? [])].some(({ value }) => value === model.value);
  if (wasSuggested && models.length && !models.includes(model.value)) model.value = models[0];
});

onSubmit("#ad-hoc", async (form) => {
  const { baseline, candidate, dataset_id: dataset, connection, model, criteria = "", use, checks, repetitions } = bodyOf(form);
  const { provider } = form.elements.connection.selectedOptions[0]?.dataset ?? {};
  const lines = criteria.split("\n").filter((line) => line.trim());
  const judge = model && { model: `${provider}:${model.trim()}`, criteria: lines };
  const ticked = Object.keys(use).filter((name) => use[name]).map((name) => ({ use: name }));
  // The typed checks stay text, so they join the list without their brackets.
  const typed = checks?.text.trim().replace(/^\[([^]*)\]$/, "$1").trim();
  const all = [...ticked.map((check) => JSON.stringify(check)), ...(typed ? [typed] : [])];
  if (!judge && !all.length) throw new Error("Name a judge's model, or choose a check.");
  const order = { baseline, candidate, dataset, judge, connection, checks: raw(`[${all}]`), repetitions };
  const { id } = await send("POST", apiUrl("playground", "comparisons"), order);
  location.assign(`${document.documentElement.dataset.home}/comparisons/${id}`);
  await new Promise((resolve) => setTimeout(resolve, 3000)); // a second click would pay for a second comparison
});

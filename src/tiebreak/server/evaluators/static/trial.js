// Tries the evaluator in the form, saved or not, on a few runs.
import { apiUrl, send } from "../web/api.js";
import { make } from "../web/dom.js";
import { bodyOf, onSubmit } from "../web/forms.js";

function shown(result) {
  const badges = result.scores.map(({ key, score, value }) =>
    make("span", { class: "badge score neutral" }, make("span", { class: "clip" }, key), make("b", { class: "clip" }, value ?? String(+score.toFixed(3)))),
  );
  const said = result.error ?? result.scores[0]?.comment;
  return make(
    "div",
    { class: "stack close" },
    make("a", { class: "clip", href: apiUrl(...result.app_path.split("/").slice(1)), target: "_blank" }, result.outputs_preview || result.run_id),
    ...(badges.length ? [make("div", { class: "row" }, ...badges)] : []),
    ...(said ? [make("small", { class: result.error ? "text bad" : "text muted" }, said)] : []),
  );
}

onSubmit("#trial", async (form) => {
  const definition = document.getElementById("definition");
  const { source, filter, threads } = bodyOf(form);
  const where = { [form.elements.source.selectedOptions[0].dataset.field]: source, filter, group_by: threads ? "thread_id" : null };
  const body = { ...bodyOf(definition.querySelector("form")), evaluator_id: definition.dataset.evaluator || null, on: where };
  const { results } = await send("POST", apiUrl("platform", "evaluators", "test"), body);
  document.getElementById("trial-results").replaceChildren(...results.map(shown));
});

// Shows only the fields that the chosen metric takes. A disabled field is not sent.
import { all, on } from "../web/dom.js";

const traffic = ["project", "minutes"];
const FIELDS = {
  error_rate: [...traffic, "min_traces", "above"],
  score: [...traffic, "min_traces", "key", "above", "below"],
  latency: [...traffic, "min_traces", "above", "percentile"],
  cost: [...traffic, "above"],
  scoring_stopped: [...traffic, "min_traces", "key"],
  tag_move: [],
};

function fit(select) {
  for (const name of new Set(Object.values(FIELDS).flat())) {
    const field = select.form.elements[name];
    field.disabled = field.closest(".field").hidden = !FIELDS[select.value].includes(name);
  }
}

const METRIC = ".alert-form [name=metric]";
on("change", METRIC, () => all(METRIC).forEach(fit));
on("click", "[data-open^=alert-]", () => all(METRIC).forEach(fit));

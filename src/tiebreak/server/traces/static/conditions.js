// Turns the filter dialog into one more `where` parameter.
import { on } from "../web/dom.js";

on("change", "#condition [name=field]", (field) => {
  const { key, sign } = field.form.elements;
  key.disabled = key.closest(".field").hidden = !["metadata", "feedback"].includes(field.value);
  sign.value = { latency: ">", total_tokens: ">", total_cost: ">", feedback: "<" }[field.value] ?? "=";
});

on("submit", "#condition form", (form, event) => {
  event.preventDefault();
  const { field, key, sign, value } = Object.fromEntries(new FormData(form));
  const url = new URL(location.href);
  for (const name of ["cursor", "picked"]) url.searchParams.delete(name);
  url.searchParams.append("where", `${field}${key ? `.${key}` : ""} ${sign} ${value}`);
  location.assign(url);
});

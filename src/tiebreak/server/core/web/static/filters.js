// Filter bars keep their state in the URL.
import { all, on } from "./dom.js";
import { remember, swap } from "./regions.js";

async function apply(form) {
  const url = new URL(location.href);
  const fields = all("[name]", form);
  for (const name of ["offset", "cursor", "picked", "whole", ...fields.map((field) => field.name)]) {
    url.searchParams.delete(name);
  }
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.append(name, value);
  const region = form.dataset.filters;
  if (region) remember(url);
  if (!region || !(await swap(region, url))) location.assign(url);
}

let typing;
on("submit", "[data-filters]", (form, event) => {
  event.preventDefault();
  clearTimeout(typing);
  apply(form);
});
on("change", "[data-filters] :is(select, [type=checkbox], [type=date])", (field) => apply(field.form));
on("input", "[data-filters] [type=search]", (field) => {
  clearTimeout(typing);
  // An expression is not valid until it is finished, so it waits for Enter.
  const follows = field.form.dataset.filters && !field.closest(".on-enter");
  if (follows || !field.value) typing = setTimeout(() => apply(field.form), 180);
});

// Filter bars keep their state in the URL.
import { all, dataOf, on, toast } from "./dom.js";
import { inFormsTerms } from "./refusals.js";
import { remember, swap } from "./regions.js";

function withFilters(href, form) {
  const url = new URL(href);
  const names = all("[name]", form).map((field) => field.name);
  for (const name of ["offset", "cursor", "picked", "whole", ...names]) url.searchParams.delete(name);
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.append(name, value);
  return url;
}

async function apply(form) {
  const url = withFilters(location.href, form);
  const region = dataOf(form).filters;
  if (!region) return location.assign(url);
  remember(url);
  // Links to other views of this page lie outside the region, and must carry the filters too.
  for (const link of all(".tabs a, [data-filters] .menu a")) {
    if (link.pathname === url.pathname) link.href = withFilters(link.href, form);
  }
  for (const field of all("[aria-invalid]", form)) field.removeAttribute("aria-invalid");
  if (await swap(region, url)) return;
  const refusal = (await fetch(url).catch(() => null))?.headers.get("x-refusal");
  if (refusal) toast(inFormsTerms(decodeURIComponent(refusal), form), "bad");
  else location.assign(url);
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
  const follows = dataOf(field.form).filters && !field.closest(".on-enter");
  if (follows || !field.value) typing = setTimeout(() => apply(field.form), 180);
});

// Folding, finding and choosing spans.
import { all, isPlainClick, on } from "../web/dom.js";

const current = () => document.querySelector(".span [aria-current]");
const finder = document.querySelector(".tree-tools input");

const linkOf = (button) => button.nextElementSibling.href ?? button.nextElementSibling.title;
const folded = new Set();
let chosen = current()?.href;

function showSpans() {
  const wanted = finder.value.trim().toLowerCase();
  let foldedAt = Infinity;
  for (const span of all(".span")) {
    const depth = Number(span.dataset.depth);
    if (depth <= foldedAt) foldedAt = span.firstChild.ariaExpanded === "false" ? depth : Infinity;
    span.hidden = wanted ? !span.querySelector(".clip").textContent.toLowerCase().includes(wanted) : depth > foldedAt;
  }
  for (const batch of all(".span-batch")) batch.hidden = !batch.querySelector(".span:not([hidden])");
}

function fold(button, open) {
  if (!button) return;
  button.ariaExpanded = String(open);
  folded[open ? "delete" : "add"](linkOf(button));
  showSpans();
}

on("click", ".span > button", (button) => fold(button, button.ariaExpanded === "false"));
on("input", ".tree-tools input", showSpans);

on("keydown", ".span > a", (link, event) => {
  const open = { ArrowRight: true, ArrowLeft: false }[event.key];
  if (open === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  fold(link.previousElementSibling, open);
});

function choose(link) {
  // Only the chosen span is a tab stop, or thousands would stand between the tree and the details.
  if (current()) Object.assign(current(), { tabIndex: -1, ariaCurrent: null });
  Object.assign(link, { tabIndex: 0, ariaCurrent: "true" });
  chosen = link.href;
}

on("click", ".span > a", (link, event) => {
  if (!isPlainClick(event)) return;
  choose(link);
  document.querySelector(".detail").scrollTop = 0;
});

// A tree that has grown keeps the reader's folds and choice.
on("swapped", "#spans", () => {
  for (const button of all(".span > button")) if (folded.has(linkOf(button))) button.ariaExpanded = "false";
  const link = all(".span > a").find(({ href }) => href === chosen);
  if (link) choose(link);
  showSpans();
});
current()?.scrollIntoView({ block: "nearest" });

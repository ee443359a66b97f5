// Rows that open on a click, and the selection, which is kept in the URL.
import { all, isPlainClick, on } from "./dom.js";
import { remember } from "./regions.js";

export const picked = () => all("[data-pick]:checked").map((box) => box.value);

function showSelection() {
  const values = picked();
  for (const bar of all(".selection-bar")) bar.hidden = !values.length;
  for (const count of all("[data-pick-count]")) count.textContent = `${values.length} selected`;
  for (const link of all("[data-picked-href]")) {
    link.href = link.dataset.pickedHref.replace(/\{picked\}|%7Bpicked%7D/, encodeURIComponent(values));
  }
  for (const box of all("[data-pick-all]")) {
    box.checked = values.length > 0 && values.length === all("[data-pick]").length;
    box.indeterminate = values.length > 0 && !box.checked;
  }
}

function pick(boxes, checked) {
  for (const box of boxes) box.checked = checked;
  const url = new URL(location.href);
  if (picked().length) url.searchParams.set("picked", picked());
  else url.searchParams.delete("picked");
  remember(url);
  showSelection();
}

let anchor;
on("click", "[data-pick]", (box, event) => {
  const boxes = all("[data-pick]");
  const ends = [box, event.shiftKey && anchor?.isConnected ? anchor : box].map((end) => boxes.indexOf(end));
  anchor = box;
  pick(boxes.slice(Math.min(...ends), Math.max(...ends) + 1), box.checked);
});
on("click", "[data-pick-all]", (box) => pick(all("[data-pick]"), box.checked));
on("click", "[data-pick-none]", () => pick(all("[data-pick]"), false));

on("click", "tr:has(.row-link)", (row, event) => {
  if (event.target.closest("a, button, input, label, summary, dialog") || !getSelection().isCollapsed) return;
  const link = row.querySelector(".row-link");
  if (event.target.closest(".pick")) row.querySelector("[data-pick]").click();
  else if (isPlainClick(event)) link.click();
  else open(link.href);
});

document.addEventListener("swapped", showSelection);
showSelection();

// A long table keeps its headings in view, which it can only do while it has no need to scroll sideways.
function markFitting() {
  for (const frame of all(".table-scroll")) {
    frame.classList.toggle("fits", frame.offsetHeight > innerHeight / 2 && frame.firstElementChild.offsetWidth <= frame.clientWidth);
  }
}
for (const type of ["settled", "swapped", "resize"]) addEventListener(type, markFitting);

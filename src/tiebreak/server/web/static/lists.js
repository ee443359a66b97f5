// A page that was opened from a list leads back to that list as it was left, and on to the rows beside its own.
import { all, on } from "./dom.js";

on("click", "tr .row-link", ({ href }) => {
  const rows = all("tr .row-link").map((link) => link.href);
  sessionStorage.setItem("list", JSON.stringify({ url: location.href, rows, at: rows.indexOf(href) }));
});

const list = JSON.parse(sessionStorage.getItem("list"));
const up = document.querySelector("[data-up]");
const url = list && new URL(list.url);

if (up && !up.search && up.pathname === url?.pathname) {
  url.searchParams.delete("picked");
  up.href = url;
}

const at = list?.rows.indexOf(location.href) ?? -1;
if (at >= 0) {
  sessionStorage.setItem("list", JSON.stringify({ ...list, at }));
  for (const link of all("[data-beside]")) {
    const row = list.rows[at + Number(link.dataset.beside)];
    if (row) Object.assign(link, { href: row, hidden: false });
  }
}

// Back in the list, j and k go on from the row that was opened last.
if (url?.pathname === location.pathname) {
  all("tr .row-link").find(({ href }) => href === list.rows[list.at])?.setAttribute("data-last-opened", "");
}

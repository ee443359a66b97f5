// Keeps "3 min ago" true, in the words of formats.py, and shows exact times in the reader's zone.
import { all } from "./dom.js";

let format; // slow to make, and few pages need it
const exact = (date) => (format ??= new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" })).format(date);

function ago(date) {
  const seconds = (Date.now() - date) / 1000;
  if (Math.abs(seconds) >= 30 * 86400) return date.toLocaleDateString("en-US", { dateStyle: "medium" });
  for (const [step, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    const count = Math.floor(Math.abs(seconds) / step);
    if (count) return seconds > 0 ? `${count} ${unit} ago` : `in ${count} ${unit}`;
  }
  return "just now";
}

function update() {
  for (const time of all("time[datetime]")) {
    const date = new Date(time.dateTime);
    const text = "exact" in time.dataset ? exact(date) : ago(date);
    if (time.textContent !== text) time.textContent = text;
  }
}

update();
setInterval(update, 30_000);
document.addEventListener("swapped", update);

// Keyboard shortcuts, and the list of them.
import { openDialog } from "./controls.js";
import { all, make, on } from "./dom.js";

const MODIFIER = /Mac|iPhone|iPad/.test(navigator.platform) ? "⌘" : "Ctrl";
const FIELDS = "input:not([type=checkbox], [type=radio]), textarea, select";

export const nameOf = (element) => element.ariaLabel ?? element.textContent.trim();
export const isOffered = (element) => !element.disabled && !element.closest("[hidden], dialog:not([open])");

function step(by) {
  const links = all(".row-link").filter((link) => !link.closest("[hidden]"));
  const row = document.activeElement.closest("tr");
  let at = links.findIndex((link) => link === document.activeElement || row?.contains(link));
  if (at < 0) at = links.findIndex((link) => link.ariaCurrent || "lastOpened" in link.dataset);
  const next = links[at < 0 ? 0 : at + by];
  next?.focus({ focusVisible: true, preventScroll: true });
  const whole = next?.closest("tr, article");
  (whole?.offsetHeight < innerHeight / 2 ? whole : next)?.scrollIntoView({ block: "nearest" });
  if (next?.dataset.swap) next.click();
}

const BUILT_IN = {
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[data-pick]")?.click(),
  u: () => document.querySelector("[data-up]")?.click(),
};

let pressedG = -Infinity;
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.isComposing) return;
  if (event.metaKey || event.ctrlKey) {
    if (key === "Enter") target.form?.requestSubmit();
    if (key !== "k" || !document.getElementById("palette")) return;
    event.preventDefault();
    return openDialog("palette");
  }
  if (document.querySelector("dialog[open]")) return;
  if (target.matches(FIELDS)) {
    if (key !== "Escape") return;
    event.preventDefault();
    return target.blur();
  }
  if (event.altKey) return;
  if (target.matches(".row-link") && (key === "ArrowDown" || key === "ArrowUp")) {
    event.preventDefault();
    return step(key === "ArrowDown" ? 1 : -1);
  }
  const follows = event.timeStamp - pressedG < 1500;
  pressedG = key === "g" && !follows ? event.timeStamp : -Infinity;
  const attribute = follows ? "go" : "key";
  const control = all(`[data-${attribute}]`).find((each) => each.dataset[attribute] === key && isOffered(each));
  if (control) {
    event.preventDefault();
    if (control.matches(FIELDS)) control.focus();
    else control.click();
  } else if (key === "/" && document.getElementById("palette")) {
    event.preventDefault();
    openDialog("palette");
  } else if (!follows) BUILT_IN[key]?.();
});

on("opened", "#shortcuts", (dialog) => {
  const shortcuts = [
    ["Command palette", MODIFIER, "K"],
    ["Next or previous row", "j", "k"],
    ["Open the row", "Enter"],
    ["Select the row", "x"],
    ["Up one level", "u"],
    ["Send a form", MODIFIER, "Enter"],
    ...all("[data-key]").filter(isOffered).map((each) => [nameOf(each), each.dataset.key]),
    ...all("[data-go]").map((link) => [`Go to ${nameOf(link)}`, "g", link.dataset.go]),
  ];
  const row = ([name, ...keys]) => [make("dt", {}, name), make("dd", {}, ...keys.map((key) => make("kbd", {}, key)))];
  dialog.querySelector("dl").replaceChildren(...shortcuts.flatMap(row));
});

for (const hint of all("[data-modifier]")) hint.textContent = `${MODIFIER} K`;

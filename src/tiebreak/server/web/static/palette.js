// The command palette: this page's actions, the sections, and whatever the features find by name.
import { send } from "./api.js";
import { all, make, on } from "./dom.js";
import { isOffered, nameOf } from "./keys.js";

const dialog = document.getElementById("palette");
const input = dialog?.querySelector("input");
let choices = [];
let chosen = 0;

function commands(text) {
  const kinds = {
    Action: "main :is([data-command], a[data-key], button[data-key])",
    Tab: ".tabs a",
    "Go to": "[data-go]",
    General: ".account button",
  };
  return Object.entries(kinds)
    .flatMap(([kind, selector]) => all(selector).filter(isOffered).map((element) => ({ label: nameOf(element), kind, element })))
    .filter(({ label }) => label.toLowerCase().includes(text.toLowerCase()));
}

function show(list, at = 0) {
  [choices, chosen] = [list, at];
  const options = list.map(({ label, kind }, index) =>
    make(
      "div",
      { role: "option", id: `choice-${index}`, "aria-selected": index === at, "data-index": index },
      make("span", { class: "clip" }, label),
      make("span", { class: "muted small" }, kind),
    ),
  );
  document.getElementById("palette-list").replaceChildren(...options);
  input.setAttribute("aria-activedescendant", options[at]?.id ?? "");
  options[at]?.scrollIntoView({ block: "nearest" });
}

function choose(choice) {
  if (!choice) return;
  dialog.close();
  if (choice.element) choice.element.click();
  else location.assign(choice.url);
}

async function search() {
  const text = input.value.trim();
  show(commands(text));
  if (!text) return;
  const url = `${document.documentElement.dataset.home}/search?${new URLSearchParams({ q: text })}`;
  const found = await send("GET", url).catch(() => []);
  if (text === input.value.trim()) show([...commands(text), ...found], chosen);
}

on("opened", "#palette", () => {
  input.value = "";
  search();
});
on("input", "#palette", search);
on("click", "#palette [role=option]", (option) => choose(choices[option.dataset.index]));
on("keydown", "#palette", (_, event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by && event.key !== "Enter") return;
  event.preventDefault();
  if (by) show(choices, (chosen + by + choices.length) % choices.length || 0);
  else choose(choices[chosen]);
});

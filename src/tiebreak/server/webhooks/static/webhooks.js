// Gathers the ticked events. A subscription such as tag:* stays as it is until a box is changed.
import { all, on } from "../web/dom.js";

const subscriptionsOf = (events) => events.querySelector("[name=events]");

on("change", ".events", (events) => {
  subscriptionsOf(events).value = all(":checked", events).map((box) => box.value).join(",");
});

// The list may have taken in someone else's edit since the boxes were ticked.
for (const events of all(".events")) {
  new MutationObserver(() => {
    const chosen = subscriptionsOf(events).value.split(",");
    for (const box of all("[type=checkbox]", events)) {
      box.checked = [box.value, `${box.value.split(":")[0]}:*`, "*"].some((name) => chosen.includes(name));
    }
  }).observe(subscriptionsOf(events), { attributeFilter: ["value"] });
}

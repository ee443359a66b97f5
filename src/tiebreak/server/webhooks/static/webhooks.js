// Gathers the ticked events, and shows a new signing secret before the page reloads.
import { all, on } from "../web/dom.js";

on("change", ".events", (events) => {
  events.querySelector("[name=events]").value = all(":checked", events).map((box) => box.value).join(",");
});

on("sent", "[data-then=stay]", (_, { detail }) => {
  if (!detail.signing_secret) return location.reload();
  const dialog = document.getElementById("signing-secret");
  dialog.querySelector(".copy-source").textContent = detail.signing_secret;
  dialog.addEventListener("close", () => location.reload());
  setTimeout(() => dialog.showModal()); // once the dialog that asked has closed
});

// Shows a new signing secret once, on the page that follows the form.
import { on } from "../web/dom.js";

const KEY = "signing secrets";

on("sent", "[data-api]", (_, { detail }) => {
  const secrets = detail.signing_secrets ?? [detail.signing_secret].filter(Boolean);
  if (secrets.length) sessionStorage.setItem(KEY, secrets.join("\n"));
});

const dialog = document.getElementById("signing-secret");
const secrets = sessionStorage.getItem(KEY);
if (dialog && secrets) {
  sessionStorage.removeItem(KEY);
  dialog.querySelector(".copy-source").textContent = secrets;
  dialog.showModal();
}

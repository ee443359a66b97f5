// Shows a new key or link, which the server cannot show again.
import { on } from "../web/dom.js";

const dialog = document.getElementById("secret");

on("sent", "[data-api]", (source, { detail: reply }) => {
  if (source.closest("[data-leads-away]")) return location.assign(reply.url);
  if (!(reply?.key || reply?.url)) return;
  dialog.querySelector(".copy-source").textContent = reply.key ?? reply.url;
  dialog.querySelector("[data-secret-note]").textContent = reply.key
    ? "This key is not shown again."
    : `Send this link to ${reply.email} alone. It works once, until ${new Date(reply.expires_at).toLocaleString()}.`;
  dialog.showModal();
});

dialog.addEventListener("close", () => location.reload());

// Shows a new invitation's link, which the server gives only once.
import { on } from "../web/dom.js";

on("sent", "#invite form", (_, event) => {
  const dialog = document.getElementById("invitation");
  dialog.querySelector(".copy-source").textContent = event.detail.url;
  dialog.addEventListener("close", () => location.reload());
  setTimeout(() => dialog.showModal());
});

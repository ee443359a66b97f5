// Behaviour that every page has. Listeners sit on the document, so they also serve regions that are swapped in.
import "./controls.js";
import "./filters.js";
import "./forms.js";
import "./keys.js";
import "./lists.js";
import "./palette.js";
import "./regions.js";
import "./rows.js";
import "./times.js";

// Once the page has shown, every part has its true height, so that replacing one does not move the page. See `.on-sight`.
function settle() {
  document.documentElement.classList.add("settled");
  dispatchEvent(new Event("settled"));
}
requestAnimationFrame(() => setTimeout(settle, 300));

// Behaviour that every page has. Listeners sit on the document, so they also serve regions that are swapped in.
import "./controls.js";
import "./filters.js";
import "./forms.js";
import "./keys.js";
import "./palette.js";
import "./regions.js";
import "./rows.js";
import "./times.js";

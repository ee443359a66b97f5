// Previews a file as its columns are mapped, then imports it.
import { send } from "../web/api.js";
import { all, make, on, toastLater } from "../web/dom.js";
import { attempt } from "../web/forms.js";

const USES = { input_keys: "Input", output_keys: "Reference output", metadata_keys: "Metadata", split_key: "Split", id_key: "ID", "": "Leave out" };

const form = document.getElementById("import");
const part = (id) => document.getElementById(id);
const submit = form.querySelector("[type=submit]");
const problem = form.querySelector(".form-error");
let newest = 0;

function formData() {
  const data = new FormData(form);
  for (const { value: use, dataset, parentElement } of all("select", part("mapping"))) {
    const key = parentElement.nextElementSibling.firstChild.value.trim();
    if (use) data.append(use, key && use.endsWith("_keys") ? `${key}=${dataset.column}` : dataset.column);
  }
  return data;
}

function columnRow({ name, sample, suggestion }) {
  const options = Object.entries(USES).map(([value, label]) => new Option(label, value, false, value === suggestion));
  return make(
    "tr",
    {},
    make("td", { class: "tight" }, make("b", {}, name)),
    make("td", { class: "fill muted" }, sample),
    make("td", { class: "tight" }, make("select", { "data-column": name, "aria-label": `Use ${name} as` }, ...options)),
    make("td", { class: "tight" }, make("input", { placeholder: name, "aria-label": `Store ${name} as` })),
    make("td", {}, make("input", { type: "checkbox", name: "json_keys", value: name, "aria-label": `Parse ${name} as JSON` })),
  );
}

function exampleRow({ origin, inputs, outputs, metadata, splits }) {
  const cells = [inputs, outputs, metadata].map((text) => make("td", { class: "fill", title: text }, text));
  return make("tr", {}, make("td", { class: "tight muted" }, origin), ...cells, make("td", { class: "tight mono" }, splits));
}

async function preview({ isNewFile }) {
  const turn = ++newest;
  const columns = part("mapping").querySelector("tbody");
  if (isNewFile) columns.replaceChildren();
  submit.disabled = true;
  const reply = await send("POST", form.dataset.preview, formData()).catch((error) => ({ problem: error.message }));
  if (turn !== newest) return;
  if (isNewFile && reply.columns?.length && !reply.is_exported) {
    columns.append(...reply.columns.map(columnRow));
    return preview({ isNewFile: false });
  }
  const lacksInput = reply.columns && !reply.is_exported && !formData().has("input_keys");
  problem.textContent = lacksInput ? "Use at least one column as an input." : reply.problem;
  problem.hidden = !problem.textContent;
  part("mapping").hidden = !columns.children.length;
  part("exported").hidden = !reply.is_exported;
  part("finish").hidden = !reply.columns;
  part("preview").hidden = !reply.count;
  part("preview").querySelector("tbody").replaceChildren(...(reply.examples ?? []).map(exampleRow));
  submit.disabled = !reply.count;
  submit.textContent = reply.count ? `Import ${reply.count.toLocaleString()} example${reply.count === 1 ? "" : "s"}` : "Import";
}

on("change", "#import :is(select, input:not([name=name]))", (field) => {
  const [file] = form.elements.file.files;
  if (!file) return;
  part("file-name").textContent = file.name;
  form.elements.name.value ||= file.name.replace(/\.\w+$/, "");
  preview({ isNewFile: !part("mapping").contains(field) });
});

on("submit", "#import", (_, event) => {
  event.preventDefault();
  attempt(form, async () => {
    const { dataset_id, added, modified, unchanged } = await send("POST", form.dataset.import, formData());
    toastLater(`${added} added, ${modified} updated, ${unchanged} unchanged`);
    location.assign(`${form.dataset.datasets}/${dataset_id}`);
  });
});

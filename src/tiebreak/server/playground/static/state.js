// What the playground's parts share. Drafts outlive a reload of their tab; inputs are kept for each prompt.
const given = JSON.parse(document.getElementById("playground").dataset.state);

export const { connections, mostRows } = given;
export const home = document.documentElement.dataset.home;
export const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

function opened() {
  const query = new URLSearchParams(location.search);
  return `playground ${home} ${query.getAll("prompt")} ${query.getAll("run")}`;
}
const inputsKey = () => `playground inputs ${home} ${state.variants[0].prompt ?? ""}`;

export const state = { variants: given.variants.map((each) => ({ ...each, original: JSON.stringify(each.draft) })) };
export const isEdited = (variant) => JSON.stringify(variant.draft) !== variant.original;

let keptAs = opened();
state.variants = JSON.parse(sessionStorage.getItem(keptAs)) ?? state.variants;
state.inputs = JSON.parse(localStorage.getItem(inputsKey())) ?? { rows: [{}], asJson: {} };

export function keep() {
  try {
    sessionStorage.removeItem(keptAs);
    keptAs = opened();
    if (state.variants.some(isEdited)) sessionStorage.setItem(keptAs, JSON.stringify(state.variants));
    localStorage.setItem(inputsKey(), JSON.stringify(state.inputs));
    onbeforeunload = null;
  } catch {
    onbeforeunload = (event) => event.preventDefault(); // too large for the browser's storage
  }
}

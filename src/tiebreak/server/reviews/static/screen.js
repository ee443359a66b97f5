// The reviewer's screen. The next item is reserved and loaded while they read this one.
import { apiUrl, request, send } from "../web/api.js";
import { all, on, toast } from "../web/dom.js";
import { showWhatApplies, submissionOf } from "./rubric.js";

const IDLE_AFTER_MS = 15 * 60 * 1000;
const WAITING_POLL_SECONDS = 5;
const DOUBLE_TAP_MS = 400;
const SLOW_DOUBLE_TAP_MS = 1000; // Confirm appears under the finger that has just answered

const byId = (id) => document.getElementById(id);
const { queue, type, items } = byId("screen").dataset;
const route = (...segments) => apiUrl("annotation-queues", queue, ...segments);

const loaded = new Map();
const leaving = new Set(); // answered or skipped here, but not yet on the server
const answered = [];
const comments = new Map(); // by item, as they were when it left the screen
let current = null;
let upcoming = [];
let unconfirmed = null; // the answer to the current item, which the server has not saved because it would decide
let hasEnded = false;
let lastLeft = -Infinity;
let shownAt = -Infinity;
let lastActive = Date.now();
let heartbeat;
let turn = Promise.resolve();

/** Requests go one at a time, so that an undo never overtakes its answer. */
const inTurn = (work) => (turn = turn.then(work).catch((error) => toast(error.message, "bad")));

async function load(id) {
  if (loaded.has(id)) return;
  const html = await (await request("GET", `${items}/${id}`)).text();
  loaded.set(id, new DOMParser().parseFromString(html, "text/html").body.firstElementChild);
}

function show(id, toConfirm = null) {
  if (current) comments.set(current, byId("comment")?.value);
  shownAt = performance.now();
  current = id ?? null;
  unconfirmed = toConfirm;
  byId("answering").hidden = Boolean(unconfirmed);
  byId("confirming").hidden = !unconfirmed;
  byId("chosen").textContent = unconfirmed?.label ?? "";
  byId("stage").replaceChildren(...(current ? [loaded.get(current)] : []));
  if (current) byId("finished").hidden = byId("waiting").hidden = true;
  if (byId("comment")) byId("comment").value = comments.get(current) ?? "";
  for (const control of all("[data-needs-item]")) control.disabled = !current || Boolean(unconfirmed);
  showWhatApplies();
  byId("main").scrollTo(0, 0);
  byId(unconfirmed ? "confirm-answer" : "main").focus({ preventScroll: true });
}

/** Reserve two items, or keep those. This is also the heartbeat. */
async function sync() {
  beatIn(WAITING_POLL_SECONDS); // in case this request fails
  const work = await send("POST", `${route("next")}?count=2`);
  byId("count").textContent = `${work.done} of ${work.total}`;
  Object.assign(byId("bar"), { max: work.total || 1, value: work.done });
  await Promise.all(work.items.map(load));
  upcoming = work.items.filter((id) => id !== current && !leaving.has(id));
  hasEnded = work.closed;
  if (!current || work.closed) show(upcoming.shift());
  const isOver = work.closed || work.done === work.total;
  byId("finished").hidden = Boolean(current) || !isOver;
  byId("waiting").hidden = Boolean(current) || isOver || leaving.size > 0;
  if (current) beatIn(work.heartbeat_seconds);
  else if (work.closed) clearTimeout(heartbeat);
}

function beatIn(seconds) {
  clearTimeout(heartbeat);
  // A tab that was left open must not hold its items for ever.
  const isHere = () => !document.hidden && Date.now() - lastActive < IDLE_AFTER_MS;
  heartbeat = setTimeout(() => (isHere() ? (turn = turn.then(sync).catch(() => {})) : beatIn(1)), seconds * 1000);
}

/** Resolves when no comment is being typed, whose keys would otherwise land on another item's buttons. */
const typingOver = () =>
  new Promise((resolve) => {
    if (document.activeElement !== byId("comment")) return resolve();
    byId("comment").addEventListener("blur", resolve, { once: true });
  });

/** Show the next item at once. If the server refuses, this one comes back as it was left. */
function moveOn(save, { undoable = true, choice } = {}) {
  const isDoubleTap = !unconfirmed && performance.now() - lastLeft < DOUBLE_TAP_MS;
  if (isDoubleTap) return toast("A double tap counts once. This item is still to do.");
  lastLeft = performance.now();
  const left = { id: current };
  const comeBack = async (toConfirm) => {
    await typingOver();
    const at = answered.indexOf(left);
    if (at >= 0) answered.splice(at, 1);
    show(left.id, at >= 0 ? toConfirm : null);
  };
  leaving.add(left.id);
  if (undoable) answered.push(left);
  show(upcoming.shift());
  inTurn(async () => {
    try {
      const receipt = await save(left.id);
      if (receipt.note) toast(receipt.note, "bad");
      left.isSaved = !receipt.needs_confirmation;
      if (!left.isSaved) await comeBack(choice);
    } catch (error) {
      toast(error.message, "bad");
      await comeBack();
    }
    leaving.delete(left.id);
    await sync();
  });
}

function choose(choice, askFirst) {
  const body = { choice: choice.choice, comment: byId("comment").value || null, ask_first: askFirst, replace: false };
  moveOn((id) => send("PUT", route("pairs", id, "answer"), body), { choice });
}

on("click", "[data-choice]", (button) => choose(button.dataset, true));
on("click", "#confirm-answer", (_, event) => {
  const isByPointer = event.detail > 0;
  if (isByPointer && performance.now() - shownAt < SLOW_DOUBLE_TAP_MS) return toast("Check the answer, then confirm.");
  choose(unconfirmed, false);
});

on("submit", "#answers", (form, event) => {
  event.preventDefault();
  try {
    const body = submissionOf(form);
    const exported = form.elements.export?.checked;
    moveOn(async (id) => {
      const receipt = await send("PUT", route("items", id, "submission"), body);
      if (exported) await send("POST", route("examples"), { item_ids: [id] });
      return receipt;
    });
  } catch (error) {
    toast(error.message, "bad");
  }
});

on("click", "#skip", () => moveOn((id) => send("POST", route("items", id, "skip")), { undoable: false }));

async function takeBack(id) {
  if (type === "pairwise") await send("DELETE", route("pairs", id, "answer"));
  else await send("POST", apiUrl("annotation-queues", "status", id), { status: null });
}

on("click", "#undo, #change", () => {
  if (unconfirmed) return show(current);
  if (hasEnded) return toast("This review has ended, so your answers stand.", "bad");
  if (!answered.length) return toast("Nothing to take back: no answer given on this page is left.");
  const last = answered.pop();
  show(null);
  inTurn(async () => {
    try {
      if (last.isSaved) await takeBack(last.id);
      show(last.id);
    } finally {
      await sync();
    }
  });
});

on("click", "#steps", (button) => {
  button.ariaPressed = String(button.ariaPressed !== "true");
  for (const steps of all("[data-steps]")) steps.hidden = button.ariaPressed !== "true";
});

on("keydown", "#comment", (_, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // or it would go on to press Confirm, if that takes the focus
  byId("main").focus();
});

for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => (lastActive = Date.now()));
// A key that is held down must not answer item after item unseen.
const isShortcut = (event) => !event.target.matches("input, textarea") && /^(\S|Enter)$/.test(event.key);
addEventListener("keydown", (event) => event.repeat && isShortcut(event) && event.preventDefault(), { capture: true });
addEventListener("beforeunload", (event) => (leaving.size || unconfirmed) && event.preventDefault());

inTurn(sync);

// Shows the answers of the two forms that change no setting.
const show = (card, describe) =>
  document.querySelector(`#${card} form`).addEventListener("sent", ({ currentTarget, detail }) => {
    currentTarget.querySelector("output").textContent = describe(detail);
  });

const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

show("try", ({ value }) => value);
show(
  "erase",
  ({ dry_run, traces, examples, worked_examples, rejected_items }) =>
    `${dry_run ? "Would erase" : "Erased"} ${count(traces, "trace")}, ${count(examples, "example")}${worked_examples ? `, ${count(worked_examples, "worked example")} of judges` : ""} and ${count(rejected_items, "rejected item")}.`,
);

// Reads the form beside a single run or thread.
import { raw } from "../web/api.js";
import { all, on } from "../web/dom.js";

function answerTo(question) {
  const ticked = all(":checked", question);
  if (ticked.length > 1) return { values: ticked.map((box) => box.dataset.label ?? box.value) };
  if (ticked.length) return { score: Number(ticked[0].value) };
  const field = question.querySelector("[type=number], textarea");
  if (!field?.value.trim()) return undefined;
  return field.type === "number" ? { score: field.valueAsNumber } : { value: field.value };
}

/** Hide the questions whose conditions on earlier answers are not met. */
export function showWhatApplies() {
  const scores = new Map();
  const met = ({ key, op, values }) =>
    op.endsWith("empty")
      ? scores.get(key).length > 0 === (op === "is_not_empty")
      : scores.get(key).some((score) => values.includes(score));
  for (const question of all("[data-question]")) {
    const { join, rules } = JSON.parse(question.dataset.visibleIf ?? '{"join": "all", "rules": []}');
    question.hidden = !(join === "all" ? rules.every(met) : rules.some(met));
    const given = all(":checked, [type=number], textarea", question).filter((field) => field.value.trim());
    scores.set(question.dataset.question, question.hidden ? [] : given.map((field) => Number(field.value)));
  }
}
on("input", "#answers", showWhatApplies);

function assertionIn(line, index) {
  const [, key, comment] = line.match(/^([\w.-]{1,400}):\s+(.+)$/) ?? [line, `assertion_${index + 1}`, line];
  return { key, comment };
}

function correctionIn(box) {
  if (!box || (box.value === box.defaultValue && !("corrected" in box.dataset))) return undefined;
  if ("field" in box.dataset) return { [box.dataset.field]: box.value };
  try {
    return raw(box.value);
  } catch (error) {
    throw new Error(`The corrected output is not valid JSON: ${error.message}`);
  }
}

/** Throws an Error that says what to put right. */
export function submissionOf(form) {
  const answers = all("[data-question]:not([hidden])", form).map((question) => {
    const { question: key, pattern } = question.dataset;
    const answer = answerTo(question);
    if (pattern && answer?.value && !new RegExp(pattern).test(answer.value)) throw new Error(`${key} must match ${pattern}`);
    return [key, answer];
  });
  const { comment, assertions, correction } = form.elements;
  return {
    answers: Object.fromEntries(answers),
    comment: comment.value || null,
    assertions: assertions.value.split("\n").map((line) => line.trim()).filter(Boolean).map(assertionIn),
    correction: correctionIn(correction),
  };
}

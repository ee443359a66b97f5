// The server words a refusal for programs and for the command line. A form shows it in its own terms.
import { all, labelOf } from "./dom.js";

const NAMED_PROBLEM = /^([a-z_][\w.-]*): (.)/gm;
const FIELD_OR_OPTION = /`([a-z_]+)`|`[^`]*`|(?<![\w'"-])(?:--([a-z][a-z-]+)|([a-z]+(?:_[a-z]+)+))(?![\w'"])/g;
const ADVICE_TO_ADD_AN_OPTION = /(?<=\.) [^.`]*\badd --[a-z][^.`]*\./gi;

/** A path may begin with where the value was sent, such as "body", and go on into the value. */
function fieldAt(path, fields) {
  const within = fields.filter(({ name }) => `.${path}.`.includes(`.${name}.`));
  return within.sort((one, other) => other.name.length - one.name.length)[0];
}

/** Return `message` with labels for the names of the fields inside `place`, and mark the fields that it blames. */
export function inFormsTerms(message, place) {
  const fields = all(":is(input, select, textarea)[name]", place).filter((field) => labelOf(field) !== field.name);
  const labelled = (whole, ...names) => {
    const name = names.slice(0, 3).find(Boolean)?.replaceAll("-", "_");
    const field = name && fields.find((each) => each.name.split(".").pop() === name);
    return field ? `“${labelOf(field)}”` : whole;
  };
  return message
    .replace(NAMED_PROBLEM, (whole, path, initial) => {
      const field = fieldAt(path, fields);
      field?.setAttribute("aria-invalid", "true");
      if (field) return `${labelOf(field)}: ${initial.toUpperCase()}`;
      return whole.replace(/^(body|query|path|form)(\.|: )/, "");
    })
    .replace(FIELD_OR_OPTION, labelled)
    .replace(ADVICE_TO_ADD_AN_OPTION, "");
}

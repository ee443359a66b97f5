"""A form says what is wrong in a plain sentence, and names the field by its label."""

from playwright.sync_api import expect


def test_a_form_names_the_field_by_its_label(lite, visit):
    page = visit(lite, "/settings/models", refusals=[422])
    page.get_by_role("button", name="Add connection").click()
    name = page.get_by_role("dialog").get_by_label("Name", exact=True)
    name.fill("my model")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Name: Use only letters, digits, '_', '.' and '-', and start")
    expect(name).to_have_attribute("aria-invalid", "true")

    lite.sdk.create_project("live")
    page.goto(f"{lite.url}/o/{lite.id}/rules/new")
    page.get_by_label("Name", exact=True).fill("rule")
    page.locator("[name=sampling_rate]").fill("5")
    page.locator("[name=promotion_hours]").fill("0")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("alert")).to_have_text(
        "Sampling rate: This must be at most 1. Hours until it settles: This must be more than 0."
    )


def test_a_form_turns_options_into_its_fields_and_leaves_whole_commands(lite, visit):
    page = visit(lite, "/settings/models")
    said = "Name another with --base-url. To try it, add --quick. Or run `tiebreak model set a --base-url b`."
    script = """async (said) => {
      const { inFormsTerms } = await import(document.querySelector("script").src.replace("app.js", "refusals.js"));
      return inFormsTerms(said, document.getElementById("connection-new"));
    }"""
    assert page.evaluate(script, said) == "Name another with “Base URL”. Or run `tiebreak model set a --base-url b`."


def test_a_page_words_a_bad_parameter_plainly(lite):
    reply = lite.http.get(f"/o/{lite.id}/datasets/import?dataset=none")
    assert "“Dataset” in the address: This must be an ID" in reply.text


def test_a_filter_bar_says_what_is_wrong_and_stays(lite, visit):
    dataset = lite.sdk.create_dataset("qa")
    lite.sdk.create_example({"q": "Where?"}, dataset_id=dataset.id)
    ran = lite.sdk.evaluate(lambda inputs: {"a": "Here"}, data="qa")
    experiment = lite.sdk.read_project(project_name=ran.experiment_name)
    page = visit(lite, f"/datasets/{dataset.id}/compare?selectedSessions={experiment.id}", refusals=[422])
    page.get_by_label("Slower than").fill("2s")
    expect(page.locator(".toast")).to_have_text("Slower than, in seconds: This must be a number.")
    expect(page.get_by_label("Slower than")).to_have_value("2s")


def test_the_gates_advice_names_a_field_or_a_whole_command(lite, visit):
    page = visit(lite, "/settings/models")
    script = """async ([said, fields]) => {
      const { inFormsTerms } = await import(document.querySelector("script").src.replace("app.js", "refusals.js"));
      const place = Object.assign(document.createElement("div"), { innerHTML: fields });
      place.dataset.terminal = "tiebreak compare a --candidate b";
      return inFormsTerms(said, place);
    }"""
    field, command = '<label class="field">Why<input name="again"></label>', "`tiebreak compare a --candidate b"
    for said, fields, shown in [
        ("If it is mended, add --again REASON.", field, "If it is mended, fill in “Why”."),
        ("Or start afresh with --again REASON.", field, "Or start afresh with “Why”."),
        ("If it is mended, add --again REASON.", "", f"If it is mended, run {command} --again REASON`."),
        (
            "Or add --without-baseline REASON.",
            "",
            f"Or run {command} --without-baseline REASON`.",
        ),
        ("No evidence. Add --quick.", field, f"No evidence. Run {command} --quick`."),
        ("It is live. Name another with --candidate.", field, "It is live."),
    ]:
        assert page.evaluate(script, [said, fields]) == shown

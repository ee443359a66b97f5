from tiebreak.server.access import Permission
from tiebreak.server.datasets import MASK_EXAMPLES, DatasetDeleting, ExamplesPurging, ExamplesWriting
from tiebreak.server.db.database import Transaction
from tiebreak.server.feature import Feature
from tiebreak.server.feedback import FeedbackSaved, FeedbackSaving
from tiebreak.server.models import CHECK_DESTINATION
from tiebreak.server.privacy import identities, pages, purging, retention, routes, settings, worked_examples
from tiebreak.server.privacy.masking import hooks, masked_ids
from tiebreak.server.privacy.purging import SCRUB_JOB, scrub_in_job
from tiebreak.server.reviews import JudgeTaught
from tiebreak.server.traces import (
    ADD_MASKED_VALUES,
    CHOOSE_MASK,
    MASK_FOR_REVIEW,
    ProjectDeleting,
    RetentionExtending,
    TracesDeleting,
)
from tiebreak.server.web.registry import Pages, SettingsTab


def _project_deleting(tx: Transaction, event: ProjectDeleting) -> None:
    purging.project_deleting(tx, event)
    settings.forget_project(tx, event)


FEATURE = Feature(
    routers=[routes.router],
    pages=Pages(
        __file__,
        [pages.router],
        settings=[SettingsTab("Privacy", "privacy", Permission.ADMINISTER, order=50)],
        slots={"example.below": pages.what_was_masked, "examples.adding": pages.what_will_be_masked},
    ),
    listeners={
        ExamplesWriting: identities.note_origins,
        ExamplesPurging: purging.examples_purging,
        DatasetDeleting: identities.forget_dataset,
        JudgeTaught: worked_examples.note_origins,
        ProjectDeleting: _project_deleting,
        TracesDeleting: purging.traces_deleting,
        FeedbackSaving: hooks.mask_feedback,
        FeedbackSaved: retention.feedback_saved,
        RetentionExtending: retention.retention_extending,
        settings.PrivacyChanged: retention.privacy_changed,
    },
    hooks=[
        MASK_EXAMPLES.provided_by(hooks.mask_examples),
        CHOOSE_MASK.provided_by(hooks.choose_mask),
        MASK_FOR_REVIEW.provided_by(hooks.mask_reviewed),
        ADD_MASKED_VALUES.provided_by(masked_ids.for_filter),
        CHECK_DESTINATION.provided_by(settings.check_destination),
    ],
    jobs={retention.SWEEP_JOB: retention.sweep, SCRUB_JOB: scrub_in_job},
)

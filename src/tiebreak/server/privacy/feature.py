from tiebreak.server.datasets import MASK_EXAMPLES, DatasetDeleting, ExamplesPurging, ExamplesWriting
from tiebreak.server.db.database import Transaction
from tiebreak.server.feature import Feature
from tiebreak.server.feedback import FeedbackSaved, FeedbackSaving
from tiebreak.server.models import CHECK_DESTINATION
from tiebreak.server.privacy import (
    lessons,
    masking,
    pages,
    providers,
    purging,
    retention,
    routes,
    settings,
    spellings,
    subjects,
)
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


def _project_deleting(tx: Transaction, event: ProjectDeleting) -> None:
    purging.project_deleting(tx, event)
    settings.forget_project(tx, event)


FEATURE = Feature(
    routers=[routes.router],
    pages=pages.PAGES,
    listeners={
        ExamplesWriting: subjects.note_origins,
        ExamplesPurging: purging.examples_purging,
        DatasetDeleting: subjects.forget_dataset,
        JudgeTaught: lessons.note_origins,
        ProjectDeleting: _project_deleting,
        TracesDeleting: purging.traces_deleting,
        FeedbackSaving: masking.mask_feedback,
        FeedbackSaved: retention.feedback_saved,
        RetentionExtending: retention.retention_extending,
        settings.PrivacyChanged: retention.privacy_changed,
    },
    hooks=[
        MASK_EXAMPLES.provided_by(masking.mask_examples),
        CHOOSE_MASK.provided_by(masking.choose_mask),
        MASK_FOR_REVIEW.provided_by(masking.mask_reviewed),
        ADD_MASKED_VALUES.provided_by(spellings.for_filter),
        CHECK_DESTINATION.provided_by(providers.check_destination),
    ],
    jobs={retention.SWEEP_JOB: retention.sweep, SCRUB_JOB: scrub_in_job},
)

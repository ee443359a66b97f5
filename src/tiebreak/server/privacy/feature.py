from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import ExamplesWriting
from tiebreak.server.privacy import masking, routes, settings
from tiebreak.server.traces.masks import MaskWanted, RunsReviewing
from tiebreak.server.traces.projects import ProjectDeleting

FEATURE = Feature(
    routers=[routes.router],
    listeners={
        ExamplesWriting: masking.mask_examples,
        RunsReviewing: masking.mask_reviewed,
        MaskWanted: masking.choose_mask,
        ProjectDeleting: settings.forget_project,
    },
)

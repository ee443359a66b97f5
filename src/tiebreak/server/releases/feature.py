from tiebreak.server.comparisons.recording import ResultsSealed
from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import DatasetDeleting, DatasetRenaming, DatasetTagMoving
from tiebreak.server.policies.store import PolicyStored
from tiebreak.server.prompts.events import PromptDeleting, TagDeleting, TagMoving
from tiebreak.server.releases import canaries, comparison_routes, guards, pages, release_routes
from tiebreak.server.releases.assessment import Concluded
from tiebreak.server.traces.projects import ProjectDeleting, ProjectRenaming

FEATURE = Feature(
    routers=[comparison_routes.router, release_routes.router],
    pages=pages.PAGES,
    listeners={
        TagMoving: guards.tag_moving,
        TagDeleting: guards.tag_deleting,
        PromptDeleting: guards.prompt_deleting,
        DatasetDeleting: guards.dataset_going,
        DatasetRenaming: guards.dataset_going,
        DatasetTagMoving: guards.dataset_tag_moving,
        ProjectDeleting: guards.experiment_going,
        ProjectRenaming: guards.experiment_going,
        PolicyStored: guards.policy_stored,
        ResultsSealed: canaries.results_sealed,
        Concluded: canaries.concluded,
    },
)

from tiebreak.server.access import Permission
from tiebreak.server.comparisons import ComparisonDecided
from tiebreak.server.datasets import DatasetDeleting, DatasetRenaming, DatasetTagMoving
from tiebreak.server.feature import Feature
from tiebreak.server.policies import PolicyStored
from tiebreak.server.prompts import GUARD_TAG_MOVE, PromptDeleting, TagDeleting
from tiebreak.server.releases import canaries, guards, pages, routes
from tiebreak.server.traces import ProjectDeleting, ProjectRenaming
from tiebreak.server.web.registry import Nav, Pages

FEATURE = Feature(
    routers=[routes.router],
    hooks=[GUARD_TAG_MOVE.provided_by(guards.guard_tag_move)],
    listeners={
        TagDeleting: guards.protect_tag,
        PromptDeleting: guards.protect_prompt,
        DatasetDeleting: guards.protect_dataset,
        DatasetRenaming: guards.protect_dataset,
        DatasetTagMoving: guards.protect_dataset_tag,
        ProjectDeleting: guards.protect_experiment,
        ProjectRenaming: guards.protect_experiment,
        PolicyStored: guards.policy_stored,
        ComparisonDecided: canaries.comparison_decided,
    },
    pages=Pages(
        __file__,
        [pages.router],
        nav=[Nav("Home", "", "home", Permission.READ, key="h", order=0)],
        slots={
            "prompt.tag": pages.tag_slot,
            "prompt.move": pages.move_slot,
            "prompt.actions": pages.actions_slot,
            "report.moves": pages.report_slot,
        },
        search=pages.search,
    ),
)

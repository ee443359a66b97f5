from tiebreak.server.access import FIND_BLINDING, Permission, RoleChanging
from tiebreak.server.datasets import DatasetDeleting, ExamplesPurging
from tiebreak.server.feature import Feature
from tiebreak.server.reviews import blinding, dependents, pages
from tiebreak.server.reviews.queues import notices, reviewers
from tiebreak.server.reviews.routes import queues, reviewing
from tiebreak.server.traces import ProjectDeleting, TracesDeleting
from tiebreak.server.web.registry import Nav, Pages

FEATURE = Feature(
    routers=[queues.router, reviewing.router],
    pages=Pages(
        __file__,
        [pages.router],
        nav=[Nav("Review", "queues", "inbox", Permission.IDENTIFY, key="r", order=50)],
        slots={
            "run.actions": pages.add_to_queue_slot,
            "runs.selected": pages.add_to_queue_slot,
            "home.waiting": pages.waiting_slot,
            "report.rule": pages.rule_slot,
            "report.actions": pages.report_actions_slot,
            "experiments.actions": pages.experiments_actions_slot,
        },
    ),
    listeners={
        RoleChanging: reviewers.role_changing,
        ProjectDeleting: dependents.forget_project,
        TracesDeleting: dependents.forget_traces,
        DatasetDeleting: dependents.forget_dataset,
        ExamplesPurging: dependents.erase_comments,
    },
    hooks=[FIND_BLINDING.provided_by(blinding.find_blinding)],
    jobs={notices.REMIND_JOB: notices.remind},
    dependents=[dependents.find_queues],
)

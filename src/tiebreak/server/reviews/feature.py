from tiebreak.server.access import FIND_BLINDING, RoleChanging
from tiebreak.server.datasets import DatasetDeleting, ExamplesPurging
from tiebreak.server.db.database import Transaction
from tiebreak.server.feature import Feature
from tiebreak.server.reviews import (
    contents,
    dependents,
    independence,
    invitation_routes,
    invitations,
    item_routes,
    judge_routes,
    notices,
    pages,
    pairings,
    queue_routes,
    work_routes,
)
from tiebreak.server.traces import ProjectDeleting, TracesDeleting


def _project_deleting(tx: Transaction, event: ProjectDeleting) -> None:
    pairings.forget_experiment(tx, event)
    contents.forget_project(tx, event)


FEATURE = Feature(
    routers=[
        queue_routes.router,
        item_routes.router,
        work_routes.router,
        invitation_routes.router,
        judge_routes.router,
    ],
    pages=pages.PAGES,
    listeners={
        RoleChanging: invitations.role_changing,
        ProjectDeleting: _project_deleting,
        TracesDeleting: contents.forget_traces,
        DatasetDeleting: pairings.forget_dataset,
        ExamplesPurging: pairings.erase_comments,
    },
    hooks=[FIND_BLINDING.provided_by(independence.find_withheld)],
    jobs={notices.REMIND_JOB: notices.remind},
    dependents=[dependents.find],
)

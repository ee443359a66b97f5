from tiebreak.server.access import Permission
from tiebreak.server.comparisons import VerdictChanged
from tiebreak.server.delivery import outbox, sending
from tiebreak.server.feature import Feature
from tiebreak.server.prompts import CommitCreated, TagDeleting, TagMoved
from tiebreak.server.releases import ReleaseMoved
from tiebreak.server.web.registry import Pages, SettingsTab
from tiebreak.server.webhooks import notifications, pages, routes

FEATURE = Feature(
    routers=[routes.router],
    listeners={
        CommitCreated: notifications.commit_created,
        TagMoved: notifications.tag_moved,
        TagDeleting: notifications.tag_deleting,
        ReleaseMoved: notifications.release_moved,
        VerdictChanged: notifications.verdict_reached,
    },
    jobs={outbox.SEND_JOB: sending.attempt_delivery},
    pages=Pages(
        __file__, [pages.router], settings=[SettingsTab("Webhooks", "webhooks", Permission.ADMINISTER, order=40)]
    ),
)

from tiebreak.server.comparisons import VerdictChanged
from tiebreak.server.delivery import outbox, sending
from tiebreak.server.feature import Feature
from tiebreak.server.prompts import CommitCreated, TagDeleting, TagMoved
from tiebreak.server.releases import ReleaseMoved
from tiebreak.server.webhooks import langsmith_routes, news, pages, routes

FEATURE = Feature(
    routers=[routes.router, langsmith_routes.router],
    listeners={
        CommitCreated: news.commit_created,
        TagMoved: news.tag_moved,
        TagDeleting: news.tag_deleting,
        ReleaseMoved: news.release_moved,
        VerdictChanged: news.verdict_reached,
    },
    jobs={outbox.SEND_JOB: sending.attempt_delivery},
    pages=pages.PAGES,
)

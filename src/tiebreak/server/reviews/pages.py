from tiebreak.server.core.web.registry import Pages
from tiebreak.server.reviews import pages_from_runs

PAGES = Pages(__file__, slots=pages_from_runs.SLOTS)

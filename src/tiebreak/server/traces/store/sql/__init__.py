"""The run store on SQLite and PostgreSQL. `RunStore` says what each method promises."""

from tiebreak.server.traces.store.interface import RunStore
from tiebreak.server.traces.store.sql.examples import Examples
from tiebreak.server.traces.store.sql.reading import Reading
from tiebreak.server.traces.store.sql.served_prompts import ServedPrompts
from tiebreak.server.traces.store.sql.stats import Statistics
from tiebreak.server.traces.store.sql.threads import Threads
from tiebreak.server.traces.store.sql.whole_traces import WholeTraces
from tiebreak.server.traces.store.sql.writing import Writing


class SqlRunStore(Threads, Statistics, Reading, Examples, ServedPrompts, WholeTraces, Writing, RunStore):
    """Each base has the methods for one subject, and all share one `Scope`."""

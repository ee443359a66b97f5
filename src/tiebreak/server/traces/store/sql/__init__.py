"""The run store on SQLite and PostgreSQL. `RunStore` says what each method promises."""

from tiebreak.server.traces.store.interface import RunStore
from tiebreak.server.traces.store.sql.examples import Examples
from tiebreak.server.traces.store.sql.reading import RunReads
from tiebreak.server.traces.store.sql.served_prompts import ServedPrompts
from tiebreak.server.traces.store.sql.stats import RunStatistics
from tiebreak.server.traces.store.sql.threads import ThreadReads
from tiebreak.server.traces.store.sql.whole_traces import WholeTraces
from tiebreak.server.traces.store.sql.writing import RunWrites


class SqlRunStore(ThreadReads, RunStatistics, RunReads, Examples, ServedPrompts, WholeTraces, RunWrites, RunStore):
    """Each base has the methods for one subject, and all share one `StoreScope`."""

"""The garbage collector's settings, for processes that are ours."""

import gc


def tune_garbage_collector() -> None:
    """By default, looking for cycles takes a fifth of ingestion's time, in pauses that every request feels."""
    gc.freeze()
    gc.set_threshold(50_000)  # above the objects of one batch, which are then freed before they are ever examined

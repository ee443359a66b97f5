"""Versioned datasets and their examples."""

from tiebreak.server.datasets.attachments import example_attachment_link
from tiebreak.server.datasets.catalog import Dataset, find_dataset, get_dataset, list_datasets, lock_dataset
from tiebreak.server.datasets.chat_formats import openai_messages, openai_tools, take_conversation
from tiebreak.server.datasets.conformance import conform_examples
from tiebreak.server.datasets.drafts import SPLITS_KEY, ExampleWrite
from tiebreak.server.datasets.events import (
    MASK_EXAMPLES,
    DatasetDeleting,
    DatasetRenaming,
    DatasetTagMoving,
    ExamplesPurging,
    ExamplesWriting,
)
from tiebreak.server.datasets.examples import (
    StoredExample,
    bodies,
    example_not_found,
    examples_at,
    find_examples,
    ids_in_split,
    last_revisions,
    locate_examples,
    revisions,
    revisions_at,
    split_sizes,
    stored_metadata,
    stream_examples,
    with_bodies,
)
from tiebreak.server.datasets.feature import FEATURE
from tiebreak.server.datasets.held_out_splits import HeldOutSplits, plain_split_name
from tiebreak.server.datasets.lifecycle import create_dataset
from tiebreak.server.datasets.planning import WriteMode
from tiebreak.server.datasets.removal import delete_examples
from tiebreak.server.datasets.source_runs import example_id_of, target_inputs
from tiebreak.server.datasets.tables import datasets
from tiebreak.server.datasets.versions import PinnedDataset, existing_version, resolve_version, version_at
from tiebreak.server.datasets.wire import example_json
from tiebreak.server.datasets.writing import ExamplesWritten, write_examples

__all__ = [
    "FEATURE",
    "MASK_EXAMPLES",
    "SPLITS_KEY",
    "Dataset",
    "DatasetDeleting",
    "DatasetRenaming",
    "DatasetTagMoving",
    "ExampleWrite",
    "ExamplesPurging",
    "ExamplesWriting",
    "ExamplesWritten",
    "HeldOutSplits",
    "PinnedDataset",
    "StoredExample",
    "WriteMode",
    "bodies",
    "conform_examples",
    "create_dataset",
    "datasets",
    "delete_examples",
    "example_attachment_link",
    "example_id_of",
    "example_json",
    "example_not_found",
    "examples_at",
    "existing_version",
    "find_dataset",
    "find_examples",
    "get_dataset",
    "ids_in_split",
    "last_revisions",
    "list_datasets",
    "locate_examples",
    "lock_dataset",
    "openai_messages",
    "openai_tools",
    "plain_split_name",
    "resolve_version",
    "revisions",
    "revisions_at",
    "split_sizes",
    "stored_metadata",
    "stream_examples",
    "take_conversation",
    "target_inputs",
    "version_at",
    "with_bodies",
    "write_examples",
]

"""Reads a file's examples without a server."""

from tiebreak.files.mapping import map_examples
from tiebreak.files.reader import read_table


def read_examples(data, filename, mapping, options=None):
    return map_examples(read_table(data, filename, mapping.names(), options), mapping)

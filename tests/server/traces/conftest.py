import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "traces":  # the SDK deprecates classic calls that users still make
            item.add_marker(pytest.mark.filterwarnings("ignore::DeprecationWarning"))

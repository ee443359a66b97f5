import pytest

from support.team import Team


@pytest.fixture
def team(ws, tmp_path):
    return Team(ws, tmp_path)


@pytest.fixture
def lite_team(lite, tmp_path):
    return Team(lite, tmp_path)

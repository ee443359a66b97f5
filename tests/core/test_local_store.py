import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from support.servers import run_cli, server_process, wait_until
from tiebreak.client.api import Api
from tiebreak.home import Home


def test_commands_share_one_store_whoever_starts_it(tmp_path):
    env = {"TIEBREAK_HOME": str(tmp_path / "50% odd?")}
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda name: run_cli("key", "create", name, "--role", "ci", env=env), "abc"))
    assert [(run.returncode, run.stderr) for run in runs] == [(0, f"Store: {env['TIEBREAK_HOME']}\n")] * 3
    with Api.local(Home(tmp_path / "50% odd?")) as api:
        assert sorted(key["name"] for key in api.get("/keys")) == ["a", "b", "c"]


def test_an_on_demand_server_lasts_as_long_as_its_last_user(tmp_path):
    home = Home(tmp_path)
    with Api.local(home) as first:
        second = Api.local(home)
        assert second.url == first.url
    assert second.get("/whoami")["role"] == "owner"
    second.close()
    wait_until(lambda: home.read_note() is None)


def test_commands_use_a_running_server_and_recover_once_it_is_killed(tmp_path):
    with server_process(tmp_path) as server:
        with Api.local(Home(tmp_path)) as api:
            assert api.url == server.url
        second = run_cli("serve", "--port", "0", env={"TIEBREAK_HOME": str(tmp_path)})
        assert (second.returncode, "Another Tiebreak process" in second.stderr) == (2, True)
        server.kill()
    with Api.local(Home(tmp_path), server.key) as api:
        assert api.get("/whoami")["role"] == "owner"


def test_the_first_start_prints_a_key_that_works(tmp_path):
    with server_process(tmp_path, owner_key="") as server:
        line = next(line for line in server.stdout if "TIEBREAK_API_KEY=" in line)
        assert Api(server.url, line.partition("=")[2]).get("/whoami")["role"] == "owner"


def test_help_loads_neither_the_server_nor_scipy():
    check = "import sys, tiebreak.cli.main; print({'fastapi', 'sqlalchemy', 'scipy', 'langsmith'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from takosumi.base.errors import Failure
from takosumi.base.settings import Settings
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.tofu.lockfile import LOCK_FILE, read_lock
from takosumi.runner.tofu.providers import ProviderStore
from takosumi.runner.tofu.workdir import Inputs, Workdir
from takosumi.runner.tree import Tree
from takosumi.schemas.provider_lock import Pin
from tests.support import programs
from tests.support.registry import NO_WAY_OUT, Registry
from tests.support.repository import DICE, block, echo

ARCHIVE, RANDOM = (f"registry.opentofu.org/hashicorp/{name}" for name in ("archive", "random"))


def needs_archive(**constraint):
    entry = json.dumps({"source": "hashicorp/archive"} | constraint)
    return block("terraform", block("required_providers", archive=entry))


def never():
    return False


def store_of(tmp_path, **settings):
    return ProviderStore(programs.tofu(), Settings(data_dir=tmp_path / "data", **settings))


@pytest.fixture
def two_versions(tmp_path):
    for version in ("2.7.1", "2.8.0"):
        programs.add_to_mirror(tmp_path / "mirror", "archive", version)
    return store_of(tmp_path, provider_mirror=tmp_path / "mirror")


@pytest.mark.slow
def test_parallel_runs_share_one_download_and_upgrade_only_when_asked(
    new_server, repository, tmp_path
):
    with Registry(tmp_path) as registry:
        old = registry.add_provider("archive", "2.7.1")
        server = new_server(mirror=None, env=NO_WAY_OUT, registry_config=registry.config).start()
        code = repository(needs_archive() + echo())
        apis = [server.api() for _ in range(3)]
        with ThreadPoolExecutor() as pool:
            first, *_ = pool.map(lambda api: api.install(code), apis)
        assert registry.requests[old] == 1

        api, new = apis[0], registry.add_provider("archive", "2.8.0")
        capsule = api.capsule(api.apply(first).capsuleId)
        asked = registry.requests.total()
        kept = api.plan(capsule, sync=False)
        assert (kept.status, registry.requests.total()) == ("succeeded", asked)

        upgrade = api.plan(capsule, sync=False, upgradeProviders=True)
        assert registry.requests[new] == 1
        shutil.rmtree(server.data / "cache")  # as on another worker
        api.apply(upgrade)
        assert api.plan(capsule, sync=False).status == "succeeded"
        assert (registry.requests[old], registry.requests[new]) == (1, 2)


def test_a_download_that_fails_its_checksum_never_reaches_the_store(tmp_path, monkeypatch):
    for name, value in NO_WAY_OUT.items():
        monkeypatch.setenv(name, value)
    with Registry(tmp_path) as registry:
        package = registry.add_provider("archive", "2.8.0")
        registry.routes[package] = registry.routes[package][:-100]
        store = store_of(tmp_path, registry_config=registry.config)

        with pytest.raises(Failure, match=r"hashicorp/archive.*checksum"):
            store.install({ARCHIVE: ""}, {}, never)

    assert not (store.root / "packages").exists()


def test_a_version_is_kept_until_the_constraint_rules_it_out(two_versions):
    first = two_versions.choose({ARCHIVE: "< 2.8"}, {}, {}, never).lock
    widened = two_versions.choose({ARCHIVE: ">= 2.0"}, {}, first, never).lock
    raised = two_versions.choose({ARCHIVE: ">= 2.8"}, {}, widened, never).lock

    versions = [lock[ARCHIVE].version for lock in (first, widened, raised)]
    assert versions == ["2.7.1", "2.7.1", "2.8.0"]


def test_an_upgrade_outlasts_the_committed_lock_until_that_changes(two_versions):
    wanted = {ARCHIVE: ""}
    by_terraform = {
        "registry.terraform.io/hashicorp/archive": Pin(version="2.7.1", hashes=["h1:x"])
    }
    locked = two_versions.choose(wanted, by_terraform, {}, never).lock
    upgraded = two_versions.upgrade(wanted, by_terraform, never).lock
    later = two_versions.choose(wanted, by_terraform, upgraded, never).lock
    caught_up = two_versions.choose(
        wanted, {ARCHIVE: Pin(version="2.8.0", hashes=[])}, later, never
    )
    reverted = two_versions.choose(wanted, by_terraform, caught_up.lock, never).lock

    versions = [lock[ARCHIVE].version for lock in (locked, upgraded, later, reverted)]
    assert versions == ["2.7.1", "2.8.0", "2.8.0", "2.7.1"]


@pytest.mark.parametrize(
    ("wanted", "committed", "advice"),
    [
        ({ARCHIVE: ""}, {ARCHIVE: Pin(version="2.8.0", hashes=[f"h1:{'B' * 43}="])}, "lock -plat"),
        ({ARCHIVE: "< 2.8"}, {ARCHIVE: Pin(version="2.8.0", hashes=[])}, "--upgrade"),
        ({RANDOM: ""}, {}, "ask an operator"),
    ],
    ids=["checksum", "constraint", "not in the mirror"],
)
def test_a_provider_that_cannot_be_had_is_named(two_versions, wanted, committed, advice):
    with pytest.raises(Failure, match=f"hashicorp/(archive|random).*{advice}"):
        two_versions.choose(wanted, committed, {}, never)


def test_what_we_write_in_place_of_init_is_what_init_writes(mirror, tmp_path):
    tree = Tree(root=".", modules={}, links={}, obstacles={})
    workdir = Workdir(Sandbox(programs.tofu(), None), tmp_path / "work", "code", tree, ".")
    workdir.write(f"{workdir.module_name}/main.tf", DICE.encode())
    workdir.configure(Inputs(), set())
    theirs = shutil.copytree(workdir.module, tmp_path / "by-hand")
    providers = store_of(tmp_path, provider_mirror=mirror).install({RANDOM: ""}, {}, never)

    workdir.link(providers)
    with Registry(tmp_path) as empty:  # its 404 means "no state yet"
        command = workdir.tofu("init", env={"TF_HTTP_ADDRESS": empty.url})
        programs.by_hand(theirs, mirror, "version")
        config = {"TF_CLI_CONFIG_FILE": str(mirror.parent / "by-hand.tfrc")}
        subprocess.run(command.argv, cwd=theirs, env=command.env | config, check=True)

    def backend(root):
        record = json.loads((root / ".terraform/terraform.tfstate").read_text())
        return record["version"], record["backend"]["type"], record["backend"]["hash"]

    def links(root):
        return {
            p.relative_to(root): p.resolve() for p in root.glob(".terraform/providers/*/*/*/*/*/")
        }

    assert backend(workdir.module) == backend(theirs)
    assert links(workdir.module) == links(theirs) != {}
    real, ours = (read_lock((f / LOCK_FILE).read_bytes()) for f in (theirs, workdir.module))
    assert ours == {RANDOM: Pin(version=real[RANDOM].version, hashes=[])}
    assert providers.lock[RANDOM].hashes == real[RANDOM].hashes

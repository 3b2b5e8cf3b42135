import os

from takosumi.base import files
from takosumi.base.settings import Settings
from takosumi.runner.supervisor.folder import Job
from takosumi.server.compose import build_services
from takosumi.workflows.maintenance.sweep import sweep
from tests.support import programs


def folder(path, *, old):
    path.mkdir(parents=True, exist_ok=True)
    (path / "content").touch()
    if old:
        os.utime(path, (0, 0))
    return path


def test_the_sweep_clears_leftovers_and_spares_state_and_whatever_is_in_use(tmp_path):
    settings = Settings(data_dir=tmp_path / "data", tofu=programs.tofu().path, sandbox="none")
    s, cache = build_services(settings), settings.cache_dir
    names = ("plan", "unstarted", "apply", "damaged")
    plan, unstarted, apply, damaged = jobs = [s.job_folder(f"run_{name}") for name in names]
    for job in jobs:
        job.create()
        job.describe(Job([], job is not plan, 1, 1, 1))
    for job in (plan, apply):
        job.started_file.touch()
    damaged.job_file.write_text("{")
    outside = folder(tmp_path / "outside", old=True)
    (plan.work / "link").symlink_to(outside)
    folder(plan.work / "locked", old=False).chmod(0)

    packages = cache / "providers/packages/registry.opentofu.org/hashicorp/local"
    stale = [cache / "git/src_old", packages / "1.0.0/linux_amd64", settings.scratch_dir / "left"]
    fresh = [cache / "git/src_new", packages / "2.0.0/linux_amd64"]
    for path in (*stale, *fresh):
        folder(path, old=path in stale)

    with files.scratch(settings.scratch_dir) as in_use:
        folder(in_use, old=True)
        sweep(s)
        kept = [*fresh, in_use, outside / "content", apply.job_file, damaged.job_file]
        assert [path for path in kept if not path.exists()] == []
    assert [path for path in (*stale, plan.path, unstarted.path) if path.exists()] == []

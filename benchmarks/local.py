"""`plan --local` of a one-line edit among 20,000 files, against `plan` of that edit pushed."""

from statistics import median

from benchmarks.measuring import Figure, mirror_in, serving, timed
from tests.support import cli
from tests.support.repository import Repository, echo
from tests.support.server import clean_env

_FILES, _ROUNDS = 20_000, 2


def measure(folder):
    code = Repository(folder / "code")
    others = {f"app/{n // 100}/{n}.txt": f"Line of file {n}\n" * 50 for n in range(_FILES - 1)}
    code.commit(others | {"infra/main.tf": echo('"first"')})
    with serving(folder / "server", mirror_in(folder)) as server:
        api = server.api()
        api.deploy(code, modulePath="infra")  # the Source's path is the whole repository
        env = clean_env(
            folder,
            deploy_control_url=api.url,
            deploy_control_token=api.token,
            workspace=api.workspace.handle,
        )

        def plan(release, *options):
            seconds, result = timed(cli.run, env, "plan", "app", *options)
            assert f'"release {release}"' in result.out, result
            return seconds

        # Each side has an edit of its own, so that neither finds the other's scan or files.
        local, pushed = [], []
        for release in range(0, 2 * _ROUNDS, 2):
            (code.path / "infra/main.tf").write_text(echo(f'"release {release}"'))
            local.append(plan(release, "--local", code.path))
            code.commit({"infra/main.tf": echo(f'"release {release + 1}"')})
            pushed.append(plan(release + 1))
    ours, theirs = median(local), median(pushed)
    detail = f"{ours:.2f} s, pushed {theirs:.2f} s"
    yield Figure(f"plan --local, one line in {_FILES:,} files", ours / theirs, detail, 1.0)

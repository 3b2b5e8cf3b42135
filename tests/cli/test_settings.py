from pathlib import Path

import pytest

from takosumi.base.errors import SetupError
from takosumi.base.settings import load_settings

PAGE = (Path(__file__).parents[2] / "docs/settings.md").read_text("utf-8")


def test_the_manuals_example_loads_as_windows_saves_it_and_variables_win(tmp_path, monkeypatch):
    example = PAGE.partition("```toml\n")[2].partition("```")[0]
    (tmp_path / "server.toml").write_bytes(example.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.setenv("TAKOSUMI_CONFIG", str(tmp_path / "server.toml"))
    monkeypatch.setenv("TAKOSUMI_GIT_ALLOWED_HOSTS", "a.test, b.test:22")
    monkeypatch.setenv("TAKOSUMI_LIMITS__LOG_SIZE", "1MiB")

    settings = load_settings()

    assert settings.git_allowed_hosts == ["a.test", "b.test:22"]
    assert (settings.limits.log_size, settings.limits.state_size) == (2**20, 512 * 2**20)
    assert settings.runner_profiles["opentofu-default"].time_limit_seconds == 3600


def test_a_relative_data_folder_counts_from_the_file_and_abandons_no_data(tmp_path, monkeypatch):
    for name in ("etc", "elsewhere/data"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "etc/server.toml").write_text('data_dir = "data"')
    monkeypatch.setenv("TAKOSUMI_CONFIG", str(tmp_path / "etc/server.toml"))
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert load_settings().data_dir == tmp_path / "etc/data"

    (tmp_path / "elsewhere/data/takosumi.db").touch()

    with pytest.raises(SetupError, match="elsewhere/data holds data"):
        load_settings()

"""`takosumi doctor`. It installs, makes and migrates nothing."""

import os
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial

from takosumi.base import background
from takosumi.base.errors import SetupError
from takosumi.base.retry import safe_summary
from takosumi.base.settings import Settings, load_settings
from takosumi.runner.masking import Masker
from takosumi.runner.tools import NotFetched
from takosumi.server.doctor import data, machine
from takosumi.server.doctor.findings import Finding, Skipped, failed, warning

Check = Callable[[Settings], Finding]
CHECKS: dict[str, Check] = {
    "settings": machine.settings_in_use,
    "data_folder": machine.data_folder,
    "free_space": machine.free_space,
    "database": data.database,
    "storage": data.storage,
    "master_key": data.master_key,
    "git": machine.git,
    "opentofu": machine.opentofu,
    "sandbox": machine.sandbox,
    "network": machine.network,
    "mirror": machine.mirror,
    "public_url": machine.public_url,
    "workers": data.workers,
    "runs": data.runs,
}


def _attempt(check: Check, settings: Settings) -> Finding:
    try:
        return check(settings)
    except Skipped as reason:
        return Finding("skipped", str(reason))
    except NotFetched as package:
        return warning(f"{package} is not installed. Start the server with a network to fetch it.")
    except SetupError as error:
        return failed(str(error))
    except Exception as error:  # the other checks still have something to say
        return failed(f"The check broke off ({safe_summary(error)}). Run it as the server's user.")


def _masker(settings: Settings) -> Masker:
    """Drivers and storage services quote what they were sent."""
    secrets = [os.environ.get(f"AWS_{name}") for name in ("SECRET_ACCESS_KEY", "SESSION_TOKEN")]
    for url in filter(None, (settings.database_url, settings.storage_url)):
        secrets.append(url.get_secret_value().rpartition("@")[0].rpartition(":")[2])
    return Masker.of_texts(filter(None, secrets))


def examine(seconds: float) -> dict[str, Finding]:
    try:
        settings = load_settings()
    except SetupError as error:
        return {"settings": failed(str(error))}
    begun = {name: background.submit(partial(_attempt, c, settings)) for name, c in CHECKS.items()}
    done, masker = wait(begun.values(), seconds).done, _masker(settings)
    silent = failed(f"No answer in {seconds:g} s. Check that it runs and can be reached.")
    found = {name: check.result() if check in done else silent for name, check in begun.items()}
    return {name: Finding(item.status, masker.text(item.message)) for name, item in found.items()}

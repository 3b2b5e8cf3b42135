"""The dashboard. Its pages call the same use cases as the API."""

from fastapi import FastAPI

from takosumi.web.dashboard import (
    capsule,
    capsule_actions,
    edit,
    home,
    install,
    interface_form,
    interfaces,
    operators,
    reference,
    run,
    tokens,
    workspace,
)


def mount(app: FastAPI) -> None:
    of_capsules = (install, run, capsule, capsule_actions, edit, interfaces, interface_form)
    for module in (home, *of_capsules, workspace, tokens, operators, reference):
        app.include_router(module.routes)

from takosumi.schemas.common import Wire


class Pin(Wire):
    version: str
    hashes: list[str]
    constraints: str | None = None  # what the module asked for when this version was chosen
    replaces: str | None = None  # the committed version that an upgrade moved on from


Lock = dict[str, Pin]  # by provider source

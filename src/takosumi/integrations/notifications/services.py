"""The part of apprise that can be reached: these services, with these parameters.

Other services act on the local machine, and other parameters read its files, fetch further URLs
or weaken TLS.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Service:
    name: str
    plugin: str  # under apprise.plugins
    schemes: str
    parameters: str
    plain: str | None = None  # its scheme without TLS
    self_hosted: bool = False  # otherwise the URL's host part is a token


SERVICES = (
    Service("Slack", "slack.NotifySlack", "slack", "to mode token"),
    Service("Discord", "discord.NotifyDiscord", "discord", "botname thread"),
    Service("Google Chat", "google_chat.NotifyGoogleChat", "gchat", "key token thread threadkey"),
    Service("Telegram", "telegram.NotifyTelegram", "tgram", "to topic thread silent"),
    Service("Zulip", "zulip.NotifyZulip", "zulip", "to token"),
    Service(
        "Microsoft Teams",
        "workflows.NotifyWorkflows",
        "workflow workflows",
        "api-version sp sv sig pa route",
        self_hosted=True,
    ),
    Service(
        "Mattermost",
        "mattermost.NotifyMattermost",
        "mmosts mmost",
        "to channel channels botname mode team",
        "mmost",
        True,
    ),
    Service(
        "Rocket.Chat", "rocketchat.NotifyRocketChat", "rockets rocket", "to mode", "rocket", True
    ),
    Service("Matrix", "matrix.NotifyMatrix", "matrixs matrix", "to token msgtype", "matrix", True),
    Service("ntfy", "ntfy.NotifyNtfy", "ntfys ntfy", "to mode auth token priority", "ntfy", True),
    Service("Gotify", "gotify.NotifyGotify", "gotifys gotify", "priority", "gotify", True),
    Service(
        "Mail",
        "email.NotifyEmail",
        "mailtos mailto",
        "to cc bcc from name reply smtp mode user pass",
        "mailto",
        True,
    ),
)

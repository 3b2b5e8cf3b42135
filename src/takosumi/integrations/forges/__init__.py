"""The APIs and webhooks of GitHub, GitLab and Gitea, as far as pull requests need them."""

from takosumi.integrations.forges.common import Forge
from takosumi.integrations.forges.github import Gitea, GitHub
from takosumi.integrations.forges.gitlab import GitLab
from takosumi.schemas.pull_requests import ForgeKind

FORGES: dict[ForgeKind, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}

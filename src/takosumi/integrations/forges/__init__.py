"""The APIs and webhooks of GitHub, GitLab and Gitea, as far as pull requests need them."""

from takosumi.integrations.forges.common import Forge
from takosumi.integrations.forges.github import Gitea, GitHub
from takosumi.integrations.forges.gitlab import GitLab

FORGES: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}

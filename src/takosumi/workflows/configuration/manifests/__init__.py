"""Repository manifests: judging a proposal, and compiling it into an InstallConfig."""

# From the repository's root: docker build -f deploy/Dockerfile -t takosumi .
FROM python:3.11-slim-trixie AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY LICENSE README.md pyproject.toml uv.lock ./
COPY src src
RUN UV_PROJECT_ENVIRONMENT=/opt/takosumi uv sync --frozen --no-dev --no-editable --compile-bytecode

FROM python:3.11-slim-trixie
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git openssh-client passt tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/takosumi takosumi \
    && install -d -o takosumi -g takosumi -m 700 /var/lib/takosumi /var/cache/takosumi
COPY --from=build /opt/takosumi /opt/takosumi
USER 10001:10001
ENV PATH=/opt/takosumi/bin:$PATH HOME=/var/lib/takosumi XDG_CACHE_HOME=/var/cache/takosumi
# OpenTofu, so that a start downloads nothing.
RUN python -c "from takosumi.runner import tools; tools.find_tofu(None)"

# The sandbox needs user namespaces, mounts and an unmasked /proc, which Docker denies by default.
# Run with --security-opt for seccomp=unconfined, apparmor=unconfined and systempaths=unconfined.
# Each Run's own network needs --device /dev/net/tun.
# Without them Runs are refused, and never run unprotected.
ENV TAKOSUMI_SANDBOX=bubblewrap
# No apply outlives the container, so a stop has OpenTofu save its state. Run with --stop-timeout 180.
ENV TAKOSUMI_ON_STOP=interrupt

VOLUME /var/lib/takosumi
WORKDIR /var/lib/takosumi
EXPOSE 8080
HEALTHCHECK --start-period=60s --timeout=10s \
    CMD ["python", "-c", "import httpx2; httpx2.get('http://127.0.0.1:8080/readyz', trust_env=False).raise_for_status()"]
# tini reaps the supervisors, which detach from the server.
ENTRYPOINT ["tini", "--", "takosumi"]
CMD ["serve", "--host", "0.0.0.0"]

"""/metrics. Requests are this process's own. The rest is read from the database, so every server
reports all workers, and a worker needs no port."""

import hmac
import itertools
import threading
from datetime import timedelta
from functools import cache
from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
import structlog
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from takosumi.base.errors import Unauthenticated
from takosumi.base.ids import now
from takosumi.base.retry import TRANSIENT, safe_summary
from takosumi.web import throttle
from takosumi.web.errors import NO_STORE
from takosumi.web.routing import bearer
from takosumi.workflows.maintenance import stats
from takosumi.workflows.services import Services

log = structlog.get_logger()
_REQUEST_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_RUN_SECONDS = (1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600)
_OVERLAP = timedelta(minutes=2)  # an event is dated before its commit, and by another's clock
_LONGEST_GAP = timedelta(hours=1)


def _gauges(found: stats.Stats) -> CollectorRegistry:
    """Made anew for each scrape, so that an outage leaves a gap and no stale figure."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, "takosumi", registry=registry)

    gauge("oldest_queued_run_seconds", "The longest wait for a worker.").set(found.longest_wait)
    gauge("unacknowledged_runs", "Interruptions to acknowledge.").set(found.unacknowledged)
    gauge("workers", "Workers that hold a lease.").set(found.workers)
    gauge("pending_notifications", "Still to be delivered.").set(found.pending_notifications)
    for family, counts in (
        (gauge("runs", "Runs that have not ended.", "stage"), found.runs),
        (gauge("failed_deliveries", "In the last hour.", "to"), found.failed_deliveries),
    ):
        for label, count in counts.items():
            family.labels(label).set(count)
    return registry


class Metrics:
    def __init__(self, s: Services, token: str) -> None:
        self._s, self._token, self._registry = s, token.encode(), CollectorRegistry()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "takosumi", "registry": self._registry}
        Gauge("build_info", "The version.", ["version"], **ours).labels(version("takosumi")).set(1)
        self._ready = Gauge("ready", "Whether it answers this server.", ["part"], **ours)
        requests = Counter("http_requests", "Answers.", ["method", "route", "status"], **ours)
        waits = Histogram(
            "http_request_duration_seconds",
            "Until the answer began.",
            ["method", "route"],
            buckets=_REQUEST_SECONDS,
            **ours,
        )
        self._requests, self._waits = cache(requests.labels), cache(waits.labels)
        self._ended = Counter("runs_ended", "By all workers.", ["work", "outcome"], **ours)
        self._took = Histogram(
            "run_duration_seconds", "Without the queue.", ["work"], buckets=_RUN_SECONDS, **ours
        )
        # From zero, or a rate would miss the first failure.
        for work, outcome in itertools.product(stats.WORK, stats.OUTCOMES.values()):
            self._ended.labels(work, outcome)
            self._took.labels(work)
        self._since, self._counted, self._turn = now(), set[str](), threading.Lock()

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._waits(method, route).observe(seconds)

    def _read_ledger(self) -> CollectorRegistry:
        with self._turn, self._s.database.read() as db:
            moment = now()
            endings = list(stats.finished_runs(db, max(self._since, moment - _LONGEST_GAP)))
            for ending in (item for item in endings if item.event_id not in self._counted):
                self._ended.labels(ending.work, ending.outcome).inc()
                if ending.seconds is not None:
                    self._took.labels(ending.work).observe(ending.seconds)
            self._counted = {ending.event_id for ending in endings}
            self._since = max(self._since, moment - _OVERLAP)
            return _gauges(stats.collect(db))

    def _render(self, parts: dict[str, bool]) -> bytes:
        registries = [self._registry]
        try:
            if parts["database"]:
                registries.append(self._read_ledger())
        except TRANSIENT as error:
            log.warning("Storage is unavailable", error=safe_summary(error))
            parts["database"] = False
        for part, is_up in parts.items():
            self._ready.labels(part).set(is_up)
        return b"".join(map(prometheus.generate_latest, registries))

    async def scrape(self, request: Request) -> Response:
        if not hmac.compare_digest((bearer(request) or "").encode(), self._token):
            throttle.check(request, "metrics")
            raise Unauthenticated("Send the server's metrics_token as `Authorization: Bearer`.")
        body = await run_in_threadpool(self._render, await request.app.state.readiness.parts())
        return Response(body, headers=NO_STORE, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)


def install(app: FastAPI, s: Services) -> Metrics | None:
    if s.settings.metrics_token is None:
        return None
    metrics = Metrics(s, s.settings.metrics_token.get_secret_value())
    app.add_api_route("/metrics", metrics.scrape, include_in_schema=False)
    return metrics

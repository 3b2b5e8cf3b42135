"""The server's log, on stderr."""

import logging
import sys
import traceback

import structlog
from structlog.typing import ExcInfo, Processor

from takosumi.base.jobs import engine
from takosumi.base.retry import safe_summary
from takosumi.base.settings import Settings


def _traceback(exc_info: ExcInfo) -> str:
    """Without the exception's own text, which may quote a secret."""
    return "".join(traceback.format_tb(exc_info[2])) + safe_summary(exc_info[1])


def configure(settings: Settings, at_least: int = logging.DEBUG) -> None:
    level = max(logging.getLevelNamesMapping()[settings.log_level.upper()], at_least)
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.ExceptionRenderer(_traceback),
    ]
    renderer: Processor = structlog.processors.JSONRenderer()
    if settings.log_format == "text":
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            exception_formatter=structlog.dev.plain_traceback,
            pad_event_to=0,
        )
    # Through a handler, so that a log which cannot be written fails no request and no job.
    handler, ours = logging.StreamHandler(), logging.getLogger("takosumi")
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    ours.setLevel(level)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: ours,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.captureWarnings(True)
    engine.log_to(handler)

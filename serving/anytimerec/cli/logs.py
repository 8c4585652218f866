"""Structured logs on standard error: JSON lines, or readable ones on a terminal."""

import logging
import sys

import structlog


def configure_logging(level: str, role: str) -> None:
    """Send our logs and our libraries' through one formatter. Libraries are heard from warnings up."""
    enrich: list[structlog.typing.Processor] = [
        lambda _, __, entry: {**entry, "role": role},
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,  # plain tracebacks: local variables can hold secrets
    ]
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        [*enrich, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=[structlog.stdlib.add_logger_name, *enrich])
    )
    library_level = logging.ERROR if level == "error" else logging.WARNING  # their debug output can hold secrets
    logging.basicConfig(handlers=[handler], level=library_level, force=True)
    logging.captureWarnings(True)

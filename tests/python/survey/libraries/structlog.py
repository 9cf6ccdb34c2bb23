import io

import structlog


def case_json_lines():
    lines = io.StringIO()
    processors = [structlog.contextvars.merge_contextvars, structlog.processors.add_log_level]
    log = structlog.wrap_logger(structlog.PrintLogger(lines), [*processors, structlog.processors.JSONRenderer()])
    with structlog.contextvars.bound_contextvars(run="r1"):
        log.bind(order=7).warning("late", days=2)
    return lines.getvalue()

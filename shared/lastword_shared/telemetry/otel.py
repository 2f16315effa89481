"""The tracer that is made of the OpenTelemetry SDK. It is imported only when traces are wanted."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points

from opentelemetry import context
from opentelemetry import trace as api
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from lastword_shared.errors import SettingsError
from .tracing import Attributes, SpanKind, TraceSpan

_W3C = TraceContextTextMapPropagator()
_HEADERS = ("traceparent", "tracestate")
HEADER_CHARS = 512
"""The W3C asks that this much of a `tracestate` be passed on. A longer one is left out."""
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class SdkTracer:
    """Its provider is not the global one, so no library adds spans that may hold a message."""

    def __init__(self) -> None:
        logging.getLogger("opentelemetry.util.re").addFilter(_hide_header)
        try:
            exporters = [_open_exporter(name) for name in _exporter_names()]
            self._provider = TracerProvider(resource=_resource())
            for exporter in exporters:
                self._provider.add_span_processor(BatchSpanProcessor(exporter))
        except ValueError as error:
            raise SettingsError(f"an OTEL_* variable is not valid: {error}") from None
        self._tracer = self._provider.get_tracer("lastword")

    @contextmanager
    def continuing(self, headers: Mapping[str, str]) -> Iterator[None]:
        given = {name: headers.get(name, "") for name in _HEADERS}
        carrier = {name: value for name, value in given.items() if 0 < len(value) <= HEADER_CHARS}
        token = context.attach(_W3C.extract(carrier))
        try:
            yield
        finally:
            context.detach(token)

    @contextmanager
    def span(
        self,
        name: str,
        kind: SpanKind,
        attributes: Attributes,
        trace: str = "",
        seconds_ago: float = 0,
    ) -> Iterator[TraceSpan]:
        stored = dict(zip(_HEADERS, trace.split(" ", 1), strict=False))
        with self._tracer.start_as_current_span(
            name,
            _W3C.extract(stored) if trace else None,
            api.SpanKind[kind.upper()],
            attributes,
            start_time=time.time_ns() - int(max(0, seconds_ago) * 1e9),
            record_exception=False,
            set_status_on_exception=False,
        ) as started:
            span = _SdkSpan(started)
            try:
                yield span
            except Exception as error:
                span.fail(type(error).__name__)
                raise

    def current(self) -> TraceSpan:
        return _SdkSpan(api.get_current_span())

    def headers(self) -> dict[str, str]:
        return _headers_of(api.get_current_span())

    def close(self) -> None:
        self._provider.shutdown()


class _SdkSpan(TraceSpan):
    def __init__(self, span: api.Span) -> None:
        self._span = span

    @property
    def trace(self) -> str:
        return " ".join(_headers_of(self._span).values())

    def note(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def fail(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(api.StatusCode.ERROR)


def _headers_of(span: api.Span) -> dict[str, str]:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, api.set_span_in_context(span))
    return carrier


def _resource() -> Resource:
    resource = Resource.create()
    is_named = not str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource if is_named else resource.merge(Resource({SERVICE_NAME: "lastword"}))


def _exporter_names() -> list[str]:
    protocol = _choice("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    names = [name.strip() for name in (_choice("OTEL_TRACES_EXPORTER") or "otlp").split(",")]
    otlp = _OTLP_EXPORTERS.get(protocol or "http/protobuf")
    if "otlp" in names and not otlp:
        raise SettingsError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_OTLP_EXPORTERS)}")
    return [otlp if otlp and name == "otlp" else name for name in names if name]


def _open_exporter(name: str) -> SpanExporter:
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry.load()()
        return exporter
    raise SettingsError(
        f"the exporter {name!r} is not installed: correct OTEL_TRACES_EXPORTER and "
        f"OTEL_EXPORTER_OTLP_PROTOCOL, or install opentelemetry-exporter-{name.replace('_', '-')}"
    )


def _choice(*variables: str) -> str:
    """The value of the first variable that has one."""
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in variables)), "")


def _hide_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a header that it cannot read, and that is usually a key."""
    record.msg, record.args = "OTEL_EXPORTER_OTLP_HEADERS must read name=value,name=value", ()
    return True

FROM python:3.11-slim AS base

FROM base AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/lastword UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
# Every extra but two: the wheels of `heic` are GPL, and `testing` is pytest.
ARG EXTRAS="--all-extras --no-extra heic --no-extra testing"
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir "uv==0.13.*"
WORKDIR /src
# The libraries come first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --locked --no-dev $EXTRAS --no-install-project
COPY . .
RUN /opt/uv/bin/uv sync --locked --no-dev $EXTRAS --no-editable

FROM base
# The base image has no bytecode, and a read-only container would compile it at every start and probe.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=1)"
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp lastword
COPY --from=build /opt/lastword /opt/lastword
ENV PATH=/opt/lastword/bin:$PATH LASTWORD_HTTP__HOST=0.0.0.0
# Mount lastword.yaml and your tool files here.
WORKDIR /config
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["lastword"]
CMD ["up"]

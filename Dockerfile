FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/probewise UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-dev --extra s3 --no-install-project
COPY shared shared
COPY services services
COPY workers workers
COPY migrations migrations
RUN uv sync --locked --no-dev --extra s3 --no-editable

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home probewise \
    && install -d -o probewise -m 700 /keys /archive \
    && install -d -o nobody -m 700 /metrics-key
COPY --from=build /opt/probewise /opt/probewise
ENV PATH=/opt/probewise/bin:$PATH
USER probewise
EXPOSE 8000
CMD ["probewise", "api", "--host", "0.0.0.0", "--port", "8000"]

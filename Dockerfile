FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/wardlight \
    && /opt/wardlight/bin/pip install --no-cache-dir "/source[postgres]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/wardlight /opt/wardlight
RUN useradd --uid 10001 --no-create-home wardlight \
    && install -d -o wardlight -m 700 /data
ENV PATH=/opt/wardlight/bin:$PATH \
    WARDLIGHT_SERVER__HOST=0.0.0.0
USER 10001
# Holds wardlight.toml and, with SQLite, the store.
VOLUME /data
WORKDIR /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["wardlight"]
CMD ["serve"]

# From the project's folder: docker build -f deploy/Dockerfile -t anytimerec:0.1.0 .

FROM python:3.11-slim AS base
ENV PATH=/opt/anytimerec/bin:$PATH NUMBA_CACHE_DIR=/var/cache/anytimerec

# Numba reuses machine code only on the CPU model that it was made for, so name one that every host can run.
FROM base AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""

FROM base AS base-arm64
ENV NUMBA_CPU_NAME=generic

FROM base-${TARGETARCH} AS build
COPY . /source
WORKDIR /source
RUN python -m venv /opt/anytimerec
RUN pip install --no-cache-dir --constraint constraints.txt ".[postgres,s3,dask]"
RUN python deploy/compile_kernels.py

FROM base-${TARGETARCH}
RUN useradd --uid 10001 --user-group --no-create-home anytimerec && install -d -o 10001 -g 10001 /data /keys
COPY --from=build /opt/anytimerec /opt/anytimerec
# Numba reads a cache only where it could also write one.
COPY --from=build --chown=10001:10001 /var/cache/anytimerec /var/cache/anytimerec
USER 10001:10001
WORKDIR /data
ENV ANYTIMEREC_DATA_DIR=/data ANYTIMEREC_HOST=0.0.0.0
EXPOSE 50051 8080
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import os, urllib.request as u; u.urlopen('http://127.0.0.1:%s/healthz' % os.getenv('ANYTIMEREC_HTTP_PORT', 8080))"]
ENTRYPOINT ["anytimerec"]
CMD ["run"]

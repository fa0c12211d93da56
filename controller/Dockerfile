# Build from the repository's root: docker build -f controller/Dockerfile .
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

RUN python -m pip install --no-cache-dir \
    "aiohttp>=3.13,<4" "anyio>=4.9,<5" "click>=8.2,<9" \
    "prometheus-client>=0.24" "pyyaml>=6,<7" "tenacity>=9,<10"

WORKDIR /app
COPY devenv/__init__.py devenv/errors.py devenv/concurrency.py devenv/
COPY devenv/kube devenv/kube
COPY controller/node_readiness node_readiness
# The file system is read-only at run time, and the builder's umask may have been strict.
RUN python -m compileall -q . && chmod -R a+rX .

USER 65532:65532
ENTRYPOINT ["python", "-m", "node_readiness"]

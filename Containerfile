# The service. CI runs these steps in a folder with .ci/container.py, but no image has been built from them.
#
#   docker build -f Containerfile -t altcg .
#   docker run -p 8000:8000 -e ALTCG_TOKEN -v "$PWD/.altcg:/app/home" --user "$(id -u)" altcg
#
# Not the slim image, which lacks the OpenMP library that LightGBM needs.
FROM docker.io/library/python:3.11
WORKDIR /app
ENV PATH=/app/venv/bin:$PATH

COPY pyproject.toml README.md source/
COPY altcg_core source/altcg_core
COPY altcg_dagster source/altcg_dagster
RUN python3 -m venv venv && pip install --quiet --no-cache-dir --no-compile --disable-pip-version-check uv
RUN --mount=type=cache,target=/root/.cache/uv cd source && uv pip install --quiet --python ../venv .

# Kernels are compiled for the CPU at the first start. The import here stores the bytecode of what the service loads.
ENV ALTCG_HOME=/app/home ALTCG_HOST=0.0.0.0 ALTCG_PORT=8000 NUMBA_CACHE_DIR=/app/kernels
RUN python -c "import altcg_dagster.cli, altcg_core.serving.server" && mkdir -p home kernels && chmod -R a+rwX kernels

USER 10001
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD python -c "import os, urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:%s/ready' % os.environ['ALTCG_PORT'])"
CMD ["altcg", "serve"]

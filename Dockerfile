FROM python:3.11-slim

# The CPU build of torch by default. compose.gpu.yaml names the one for CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

WORKDIR /src
COPY constraints.txt ./
RUN pip install --no-cache-dir --no-deps --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY . ./
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && useradd --uid 1000 --create-home staytrue \
    && install -d -o staytrue -m 700 /data /cache

USER 1000
WORKDIR /data
ENV STAYTRUE_HOME=/data XDG_CACHE_HOME=/cache STAYTRUE_MONITORING__PORT=9464 STAYTRUE_WEB__HOST=0.0.0.0
VOLUME ["/data", "/cache"]
# The first start downloads the models.
HEALTHCHECK --start-period=30m CMD ["python", "-c", \
    "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['STAYTRUE_MONITORING__PORT'])); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["staytrue"]
CMD ["run", "--headless"]

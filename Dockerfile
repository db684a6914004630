# The server and the nightly job, for a CPU. docs/deploying.md says how to run them.
FROM python:3.14-slim AS build
RUN python -m venv /opt/longplay
ENV PATH=/opt/longplay/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt .
# PyPI's PyTorch brings gigabytes of CUDA. For a GPU, set this to https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --index-url "$TORCH_INDEX" --no-deps --constraint constraints.txt torch
COPY pyproject.toml README.md LICENSE ./
COPY src src
ARG EXTRAS=serve,redis
RUN pip install --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.14-slim
COPY --from=build /opt/longplay /opt/longplay
RUN useradd --create-home --uid 1000 longplay && install --directory --owner longplay /data
USER 1000
# Kernels are compiled on first use. In the volume, they outlast the container.
ENV PATH=/opt/longplay/bin:$PATH NUMBA_CACHE_DIR=/data/.kernels
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["longplay"]
CMD ["serve", "model.longplay", "--host", "0.0.0.0", "--log", "traffic.jsonl"]

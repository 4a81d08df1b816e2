# cosmos with the CUDA device, its libraries and ffmpeg. The host supplies the driver. From the repository's root:
#
#   docker build -f examples/Dockerfile -t cosmos .
#   docker run --rm --gpus all --user "$(id -u):$(id -g)" -v "$PWD:/data" -e HF_TOKEN \
#       cosmos batch jobs.jsonl --output-dir clips --device cuda

# NVIDIA's wheels have both the headers and the libraries. Python goes no further than this stage.
FROM python:3.11-slim-bookworm AS wheels
RUN pip install --no-cache-dir --no-deps --target /opt \
    nvidia-cuda-runtime==13.2.86 nvidia-cuda-crt==13.2.86 nvidia-cuda-nvrtc==13.2.86 nvidia-nvtx==13.2.86 \
    nvidia-cuda-cccl==13.3.5.0.6 nvidia-cublas==13.4.3.11 nvidia-cudnn-cu13==9.28.1.4

FROM golang:1.26-bookworm AS build
COPY --from=wheels /opt/nvidia/cu13/include /opt/include/cuda
COPY --from=wheels /opt/nvidia/cudnn/include /opt/include/cudnn
WORKDIR /src
COPY . .
RUN make gpu CUDA_INCLUDE="/opt/include/cuda /opt/include/cudnn"

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates ffmpeg \
    && rm -rf /var/lib/apt/lists/*
COPY --from=wheels /opt/nvidia /opt/nvidia
COPY --from=build /src/bin/cosmos /usr/local/bin/
# The cache is on the volume, so that models and encoded prompts outlive the container.
ENV COSMOS_CUDA_LIBS=/opt/nvidia COSMOS_CACHE_DIR=/data/cache NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /data
USER 1000:1000
# With no shell in between, so that SIGTERM reaches cosmos.
ENTRYPOINT ["cosmos"]

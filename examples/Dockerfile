# cosmos with the CUDA device, its libraries and ffmpeg. The host supplies the driver. From the repository's root:
#
#   docker build -f examples/Dockerfile -t cosmos .
#   docker run --rm --gpus all --user "$(id -u):$(id -g)" -v "$PWD:/data" -e HF_TOKEN \
#       cosmos batch jobs.jsonl --output-dir clips --device cuda

# The libraries come from NVIDIA's wheels. Python goes no further than this stage.
FROM python:3.11-bookworm AS wheels
COPY scripts/libraries.mk .
RUN make -f libraries.mk gpu-libs CUDA_MAJOR=13 LIBRARIES=/opt

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN make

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

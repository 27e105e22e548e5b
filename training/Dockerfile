# Trains, plays and self-plays on NVIDIA GPUs. CUDA and TensorRT come as wheels, so the host needs
# only its driver and the NVIDIA Container Toolkit. From the top of the source folder:
#   docker build -f training/Dockerfile -t dlshogi-py .
#   docker run --rm --gpus all --ipc host -v "$PWD:/project" dlshogi-py dlshogi-py doctor
FROM python:3.12-slim-bookworm

# g++ builds the extensions, and torch.compile needs it at run time.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/dlshogi-py
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/opt/dlshogi-py[train,tensorrt,ray]"

# The cache holds built engines and unpacked data, so it should outlive the container.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    DLSHOGI_PY_CACHE=/project/.dlshogi-py-cache
WORKDIR /project
CMD ["dlshogi-py", "doctor"]

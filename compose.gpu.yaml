# For an NVIDIA card, with NVIDIA's Container Toolkit installed:
#
#   docker compose --file compose.yaml --file compose.gpu.yaml up --detach --build
services:
  staytrue:
    build:
      context: .
      args:
        TORCH_INDEX: https://download.pytorch.org/whl/cu130
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

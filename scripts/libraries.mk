# `make gpu-libs` installs the libraries that cosmos loads to run on an NVIDIA GPU, from NVIDIA's wheels.
# It needs pip, and no root. cosmos looks in LIBRARIES by itself; name any other folder in COSMOS_CUDA_LIBS.
LIBRARIES ?= $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/cosmos/libraries
# CUDA 12's libraries work with every driver that cosmos supports, and CUDA 13's with the newer ones.
CUDA_MAJOR ?= $(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA.* Version: *13'),13,12)

WHEELS_12 := nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cublas-cu12==12.9.3.13 nvidia-nvtx-cu12==12.9.79 nvidia-cudnn-cu12==9.28.1.4
WHEELS_13 := nvidia-cuda-nvrtc==13.2.86 nvidia-cublas==13.8.2.12 nvidia-nvtx==13.2.86 nvidia-cudnn-cu13==9.28.1.4
RTX_VERSION := 1.7.1.116
RTX_WHEEL = $(if $(filter x86_64,$(shell uname -m)),tensorrt-rtx-cu$(CUDA_MAJOR)-libs==$(RTX_VERSION))

# The wheels share the folder nvidia, which --upgrade replaces as a whole.
.PHONY: gpu-libs
gpu-libs:
	@! grep -qs '^# R36' /etc/nv_tegra_release || { echo "NVIDIA's wheels do not run on JetPack 6. Install its own CUDA, and cuDNN 9.15 or later, with apt." >&2; false; }
	python3 -m pip install --no-deps --only-binary :all: --upgrade --target '$(LIBRARIES)' \
		$(or $(WHEELS_$(CUDA_MAJOR)),$(error CUDA_MAJOR must be 12 or 13)) $(RTX_WHEEL)

# `make ggml-libs` installs ggml for --device vulkan and metal, from conda-forge's llama.cpp. It needs micromamba, mamba or conda,
# and no root. The empty variable keeps them from choosing the far larger build for CUDA.
GGML_LIBRARIES ?= $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/cosmos/ggml
GGML_PACKAGE := llama.cpp=9222
CONDA ?= $(or $(shell command -v micromamba || command -v mamba || command -v conda),$(error install micromamba first: https://mamba.readthedocs.io))
.PHONY: ggml-libs
ggml-libs:
	CONDA_OVERRIDE_CUDA= $(CONDA) create -y -p '$(GGML_LIBRARIES)' -c conda-forge $(GGML_PACKAGE)

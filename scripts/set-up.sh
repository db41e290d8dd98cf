#!/usr/bin/env bash
# Installs into .tools whatever the build needs and this machine lacks. Needs no root.
# An argument such as 12 is the CUDA major version of the drivers to build for, where this machine's is no guide.
set -euo pipefail
cd "$(dirname "$0")/.."

install() {
    [[ -x .tools/python/bin/pip ]] || python3 -m venv .tools/python
    .tools/python/bin/pip install --quiet --disable-pip-version-check "$@"
}

# HDF5 is built from source, and needs CMake 3.26.
cmake_version=$(cmake --version 2>/dev/null | awk 'NR == 1 { print $3 }' || true)
if ! printf '3.26\n%s\n' "${cmake_version:-0}" | sort --version-sort --check=quiet; then
    echo "Installing CMake into .tools"
    install cmake
fi

# Three lines: the newest major version that the driver takes, if known; the compiler; and its release.
record=.tools/toolkit
recorded=$(cat $record 2>/dev/null || true)

limit=${1:-}
if [[ -z $limit ]]; then
    [[ $(nvidia-smi 2>/dev/null) =~ CUDA[A-Za-z\ ]*Version\ *:\ *([0-9]+) ]] && limit=${BASH_REMATCH[1]}
    # The limit never rises by itself: a login node may have a newer driver than the nodes that run the jobs, or none.
    earlier=${recorded%%$'\n'*}
    if ((earlier >= 12 && earlier <= ${limit:-earlier})); then limit=$earlier; fi
elif [[ ! $limit =~ ^1[2-9]$ ]]; then
    echo "CUDA=$limit is not a major version such as 12 or 13" >&2
    exit 2
fi

is_usable() {
    [[ $("$1" --version 2>/dev/null) =~ release\ ([0-9]+)\. ]] && ((BASH_REMATCH[1] >= 12 && BASH_REMATCH[1] <= ${2:-99}))
}

# build/nvcc.rs looks in the same order.
users_compiler() {
    local nvcc on_path
    mapfile -t on_path < <(type -aP nvcc)
    for nvcc in ${CUDA_HOME:+"$CUDA_HOME/bin/nvcc"} "${on_path[@]}" /usr/local/cuda/bin/nvcc; do
        if is_usable "$nvcc" "$limit"; then
            realpath "$nvcc"
            return
        fi
    done
}

# NVIDIA's wheels hold the whole compiler only from CUDA 13 on.
install_cuda_12() {
    [[ ! -e .tools/cuda-12/complete ]] || return 0
    echo "Installing CUDA 12.8 from conda-forge into .tools, because the driver is too old for CUDA 13"
    install -r requirements/cuda-12.txt
    .tools/python/bin/python scripts/fetch_cuda_12.py .tools/cuda-12
    touch .tools/cuda-12/complete
}

install_cuda_13() {
    local home=.tools/cuda/nvidia/cu13
    if [[ ! -x $home/bin/nvcc ]]; then
        echo "Installing the CUDA 13.0 compiler into .tools"
        install --upgrade --target .tools/cuda nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
            nvidia-cuda-nvrtc==13.0.88 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*'
    fi
    # cuBLAS is large, and of use only with a GPU.
    if [[ -n $limit && ! -e $home/lib/libcublas.so.13 ]]; then
        echo "Installing cuBLAS into .tools"
        install --upgrade --no-deps --target .tools/cublas 'nvidia-cublas==13.0.*'
        mv .tools/cublas/nvidia/cu13/lib/libcublas* $home/lib/
    fi
}

if [[ -n ${NVCC:-} ]]; then
    compiler=$(type -P "$NVCC" || true)
    if ! is_usable "$compiler" "$limit"; then
        echo "NVCC=$NVCC is not the compiler of CUDA 12 or later${limit:+ that a CUDA $limit driver can run}; unset it" >&2
        exit 2
    fi
else
    compiler=$(users_compiler)
fi
if [[ -z $compiler ]]; then
    if ((${limit:-13} >= 13)); then
        install_cuda_13
        compiler=.tools/cuda/nvidia/cu13/bin/nvcc
    elif ((limit == 12)); then
        install_cuda_12
        compiler=.tools/cuda-12/bin/nvcc
    else
        echo "The driver supports only CUDA $limit and the kernels need 12, so this build will run on the CPU alone" >&2
    fi
fi

choice=$(printf '%s\n' "$limit" "$compiler" "$("$compiler" --version 2>/dev/null | grep release)")
if [[ $choice != "$recorded" ]]; then
    mkdir -p .tools
    # Cargo then builds the kernels again.
    touch build.rs
    echo "$choice" >$record
fi

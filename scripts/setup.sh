# shellcheck shell=bash
# What the scripts share: finding or installing dependencies, and building a preset.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The release of clang and its tools, and what it needs to parse Debian 12's xtensor.
# shellcheck disable=SC2034 # the scripts use them
llvm=19 clang_flags=(-fno-relaxed-template-template-args -Wno-deprecated)

say() { echo "xgrad: $*" >&2; }

# XGRAD_USE_CONDA=1 takes the conda-forge route on Debian and Ubuntu too.
has_apt() {
    [[ -z ${XGRAD_USE_CONDA:-} ]] && command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Installs those of the given Debian packages that are missing, saying so first.
apt_install() {
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            say "as root, run: apt-get install ${missing[*]}"
            return 1
        fi
        as_root=(sudo)
    fi
    say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying the old package lists"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_create PREFIX FILE: makes a conda-forge environment unless it exists, and sets $conda.
conda_create() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        say "this needs micromamba, mamba or conda, to install the packages of $2"
        return 1
    }
    [[ ! -d $1/conda-meta ]] || return 0
    say "creating the conda-forge environment $1 from $2"
    if [[ $conda == */micromamba ]]; then
        "$conda" create -y -q -p "$1" -f "$2" >&2
    else
        "$conda" env create -q -p "$1" -f "$2" >&2
    fi
}

# python_env FOLDER FILE: makes a Python environment with those requirements, unless it has them.
python_env() {
    ! cmp -s "$2" "$1/requirements.txt" || return 0
    say "installing the packages of $2 into $1"
    ! has_apt || apt_install python3-venv
    python3 -m venv "$1"
    "$1/bin/pip" install -q --disable-pip-version-check -r "$2"
    cp "$2" "$1/requirements.txt"
}

# The command prefix that runs a tool in the environment that `prepare` chose.
in_env=(env)

# Provides a compiler and xgrad's dependencies, plus the Debian packages given.
prepare() {
    if has_apt; then
        apt_install g++ cmake ninja-build ccache libxtensor-dev libxtensor-blas-dev libxsimd-dev \
            libopenblas-dev nlohmann-json3-dev zlib1g-dev "$@"
    elif [[ -n ${CONDA_PREFIX:-} && -d $CONDA_PREFIX/include/xtensor-blas ]]; then
        in_env=(env "CMAKE_PREFIX_PATH=$CONDA_PREFIX")
    else
        conda_create "$root/build/env" "$root/environment.yml"
        in_env=("$conda" run -p "$root/build/env" env "CMAKE_PREFIX_PATH=$root/build/env")
    fi
}

# One job for each core, but at most one for every 2.5 GB, which a group of tests takes to compile.
job_count() {
    local cores by_memory
    cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
    by_memory=$(awk '/^MemTotal/ { print int($2 / 2500000) }' /proc/meminfo 2>/dev/null) || true
    echo $((${by_memory:-0} > 0 && ${by_memory:-0} < cores ? by_memory : cores))
}

# build PRESET [TARGET...]
build() {
    local preset=$1
    shift
    "${in_env[@]}" cmake -S "$root" --preset "$preset" --log-level=WARNING >/dev/null || return
    "${in_env[@]}" cmake --build "$root/build/$preset" -j "$(job_count)" --target "${@:-all}" >&2
}

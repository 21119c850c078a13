# shellcheck shell=bash
# The set-up steps that the scripts share. Each does nothing if its work is already done.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build/release
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ddpdiag

# tests/device/nccl knows one build of NCCL, the one that this PyTorch comes with.
tested_torch=torch==2.16.0
tested_nccl=nvidia-nccl-cu13==2.32.3

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

install_system_packages() {
  command -v dpkg-query >/dev/null || {
    say "This is not Debian or Ubuntu, so these are taken to be installed: $*"
    return
  }
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo. As root: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
    apt-get -qq -o DPkg::Lock::Timeout=600)
  "${apt[@]}" update || say "Not all package lists could be updated"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

install_build_packages() {
  install_system_packages g++ cmake ninja-build pkg-config python3-venv libfmt-dev libcli11-dev \
    nlohmann-json3-dev libdw-dev libelf-dev libunwind-dev libarchive-dev libre2-dev libcsv-dev
}

# make_venv FOLDER [PYTHON]
make_venv() {
  "$1/bin/python" -c 'import pip' 2>/dev/null || "${2:-python3}" -m venv --clear "$1"
}

# pip_install PYTHON ARGUMENT...
pip_install() { "$1" -m pip install --quiet --disable-pip-version-check "${@:2}"; }

has_torch() {
  "$1" -c 'import importlib.metadata as packages; packages.version("torch")' 2>/dev/null
}

# torch_venv FOLDER REQUIREMENT
torch_venv() {
  make_venv "$1"
  [[ -e $1/complete ]] && return
  has_torch "$1/bin/python" || say "Installing $2 into $1, a download of about 3 GB"
  pip_install "$1/bin/python" "$2" numpy
  touch "$1/complete"
}

# Sets `python` to the user's own Python, or to that of the cached environment.
find_torch() {
  if [[ -n ${DDPDIAG_PYTHON:-} ]]; then
    python=$(command -v "$DDPDIAG_PYTHON") || die "DDPDIAG_PYTHON=$DDPDIAG_PYTHON is not a program."
    [[ $python == /* ]] || python=$PWD/$python
    has_torch "$python" || die "$python has no PyTorch. Unset DDPDIAG_PYTHON to have one installed."
  else
    torch_venv "$cache/venv" "$tested_torch"
    python=$cache/venv/bin/python
  fi
}

# The last PyTorch with the classic NCCL process group.
find_classic_torch() {
  torch_venv "$cache/venv-torch2.14" torch==2.14.1
  export DDPDIAG_TEST_CLASSIC_PYTHON=$cache/venv-torch2.14/bin/python
}

# overlay NAME: sets `python` to a new environment that also sees the packages of the present one.
overlay() {
  local folder site
  folder=$cache/$1-$(printf '%s' "$python $("$python" -VV)" | sha256sum | cut -c1-12)
  make_venv "$folder" "$python"
  site=$("$folder/bin/python" -c 'import site; print(site.getsitepackages()[0])')
  "$python" -I -c 'import sys
for folder in sys.path: print(f"import site; site.addsitedir({folder!r})")' >"$site/users.pth"
  python=$folder/bin/python
}

# Sets `python` to one that has PyTorch and the packages of a requirements file. The user's own
# Python is left as it is.
find_torch_with() {
  find_torch
  [[ $python == "$cache/venv/bin/python" ]] || overlay overlay
  pip_install "$python" -r "$1"
}

# conda_env FOLDER PACKAGE...
conda_env() {
  [[ $(cat "$1/complete" 2>/dev/null) == "${*:2}" ]] && return
  command -v micromamba >/dev/null || die "micromamba is needed to install ${*:2}."
  say "Installing ${*:2}"
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}" >&2
  echo "${*:2}" >"$1/complete"
}

# configure CMAKE-ARGUMENT...
configure() { cmake -S "$root" --preset release --log-level=WARNING "$@" >/dev/null; }

build_product() {
  install_build_packages
  configure -DDDPDIAG_TESTS=OFF "$@"
  cmake --build "$build"
}

# Leaves the configuration of an existing build as it is.
ensure_built() {
  if [[ -e $build/build.ninja ]]; then
    cmake --build "$build" --target ddpdiag shim
  else
    build_product -DDDPDIAG_WERROR=OFF
  fi
}

# Needs `python` from find_torch_with, and so leaves the user's own as it is.
# shellcheck disable=SC2120 # Its callers are in other files.
configure_with_tests() {
  install_system_packages doctest-dev gdb
  "$python" -c 'import nvidia.cu13' 2>/dev/null ||
    die "the tests need PyPI's CUDA 13 build of PyTorch. Unset DDPDIAG_PYTHON to have it installed."
  pip_install "$python" "$tested_nccl"
  configure -DDDPDIAG_TESTS=ON "-DDDPDIAG_PYTHON=$python" "$@"
}

# Needs `python` from find_torch_with.
ensure_built_with_device() {
  ensure_built
  # shellcheck disable=SC2119
  [[ -e $build/tests/device/on-device ]] || configure_with_tests
  cmake --build "$build" --target simulated_device
}

install_sanitizers() {
  install_build_packages
  install_system_packages doctest-dev clang libclang-rt-dev zstd
}

# build_sanitized PRESET
build_sanitized() {
  install_sanitizers
  configure --preset "$1" -DDDPDIAG_TESTS=ON
  (cd "$root" && cmake --build --preset "$1")
}

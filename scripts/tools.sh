# Sourced by the other scripts, from the repository's root: finds programs, and installs missing ones.

tools="$PWD/target/tools"
export PATH="$tools/bin:$PATH:/usr/sbin"

from_conda() {
  command -v micromamba >/dev/null || { echo "Install $1, or micromamba so that this script can." >&2; exit 1; }
  local verb=create
  [ -d "$tools/conda-meta" ] && verb=install
  micromamba "$verb" --yes --quiet --prefix "$tools" --override-channels --channel conda-forge "$1"
}

from_apt() {
  command -v apt-get >/dev/null || { echo "Install $1." >&2; exit 1; }
  local sudo=(sudo)
  [ "$(id -u)" = 0 ] && sudo=()
  [ -n "${apt_updated:-}" ] || "${sudo[@]}" apt-get update -qq
  apt_updated=yes
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
}

# need PROGRAM apt|conda PACKAGE
need() {
  command -v "$1" >/dev/null || "from_$2" "$3"
}

need_node() {
  node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null || from_conda nodejs=26
  hash -r
}

with_wasm_toolchain() {
  cargo run --locked --quiet -p onemcp-wasm-build -- "$@"
}

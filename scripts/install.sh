# shellcheck shell=bash
# Functions that install what is missing. Source this from the project's root.

VENV="$PWD/target/python"
FLINK_VERSION=2.3.0
KVROCKS_VERSION=2.14

install_debian_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalents of these Debian packages, then try again: $*" >&2
    return 1
  fi
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update --quiet=2
  "${as_root[@]}" apt-get install --quiet=2 --no-install-recommends "$@"
}

# Each argument is PROGRAM:PACKAGE.
install_programs() {
  local missing=() pair
  for pair in "$@"; do
    PATH="$PATH:/usr/sbin" command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ "${#missing[@]}" = 0 ] || install_debian_packages "${missing[@]}"
}

# What librdkafka's build needs beside a C compiler.
install_build_tools() {
  install_programs make:make pkg-config:pkg-config
  pkg-config --exists openssl || install_debian_packages libssl-dev
}

# The arguments are pip's. Packages go into $VENV.
install_python_packages() {
  if [ ! -x "$VENV/bin/pip" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_debian_packages python3-venv
    python3 -m venv "$VENV"
  fi
  "$VENV/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# The frameworks and memcached clients of tests/e2e/stacks.
install_stacks() {
  local missing=()
  php --ri memcached &>/dev/null || missing+=(php-cli php-memcached)
  ruby -e 'ARGV.each { |name| gem name }' dalli connection_pool webrick railties &>/dev/null ||
    missing+=(ruby-dalli ruby-connection-pool ruby-webrick ruby-railties)
  command -v npm >/dev/null || missing+=(npm)
  [ "${#missing[@]}" = 0 ] || install_debian_packages "${missing[@]}"
  install_python_packages 'django~=5.2.0' 'django-ratelimit~=4.1'
  npm install --silent --no-audit --prefix target/express express@5 express-session@1 connect-memcached@3
}

# Unless FLINK_HOME names one. Flink's makers publish it on PyPI, where its jars are a package.
install_flink() {
  install_programs javac:default-jdk-headless
  export FLINK_HOME="${FLINK_HOME:-$PWD/target/flink}"
  compgen -G "$FLINK_HOME/lib/flink-dist*.jar" >/dev/null && return
  local packages="$PWD/target/flink-packages"
  install_python_packages --no-deps --no-compile --upgrade --target "$packages" \
    "apache-flink-libraries==$FLINK_VERSION"
  mkdir -p "$FLINK_HOME"
  mv "$packages/pyflink/lib" "$FLINK_HOME/"
  rm -r "$packages"
}

# Debian has none, and conda-forge's comes by any of its installers.
install_kvrocks() {
  local folder="$PWD/target/kvrocks" installer
  export PATH="$PATH:$folder/bin"
  command -v kvrocks >/dev/null && return
  if ! installer=$(type -P micromamba mamba conda | head -n 1) && [ -z "$installer" ]; then
    echo "Install kvrocks $KVROCKS_VERSION, or micromamba to have it fetched, then try again." >&2
    return 1
  fi
  "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    "kvrocks=$KVROCKS_VERSION"
}

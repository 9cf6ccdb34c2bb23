# shellcheck shell=bash
# Sourced by the other scripts. Installs what is missing, and moves to the project's root.
# The scripts must also run with macOS's bash 3.2 and BSD tools. There, `set -u` takes an empty array for an unset one.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=${XDG_CACHE_HOME:-$HOME/.cache}/stepwell-dev

have() { command -v "$1" >/dev/null; }
die() { echo "error: $*" >&2; exit 1; }

# shellcheck disable=SC2034
if have sha256sum; then sha256sum=(sha256sum); else sha256sum=(shasum -a 256); fi

# Takes the names of Debian's packages, and says how a Mac gets the same programs.
remedy_on_macos() {
  case $1 in
    build-essential) echo "run: xcode-select --install" ;;
    chromium) echo "run: brew install --cask google-chrome" ;;
    clang-16) echo "install wasi-sdk, and name its folder in WASI_SDK_PATH" ;;
    clang-19 | wasi-libc) echo "this step cannot run, since it needs Debian's own toolchain" ;;
    lua-check) echo "run: brew install luacheck" ;;
    nginx-light) echo "run: brew install nginx" ;;
    nodejs) echo "run: brew install node" ;;
    postgresql) echo "run \`brew install postgresql@17\`, and put its bin folder on the PATH" ;;
    redis-server) echo "run: brew install redis" ;;
    xz-utils) echo "run: brew install xz" ;;
    *) echo "run: brew install $1" ;;
  esac
}

as_root() { if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi; }

apt_install() {
  have apt-get || die "install your system's equivalents of these Debian packages: $*. On macOS, $(remedy_on_macos "$1")"
  echo "Installing $*" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

# For machines where rustup cannot download: compiles the standard library from its source.
build_wasm_sysroot() {
  local sysroot=$1 version=$2 work lib
  have micromamba || die "Rust's WebAssembly target is missing. Run: rustup target add wasm32-wasip2"
  [[ -f /usr/lib/wasm32-wasi/libc.a ]] || apt_install wasi-libc
  echo "Building Rust's standard library for wasm32-wasip2, once" >&2
  work=$(mktemp -d)
  micromamba create -y -q -p "$work/source" -c conda-forge --no-deps "rust-src=$version" >/dev/null
  cp -RL "$work/source/lib/rustlib/src/rust/library" "$work/library"
  (cd "$work/library" &&
    RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes" \
      cargo build --quiet --release --target-dir "$work/target" --target wasm32-wasip2 \
      -p sysroot --features compiler-builtins-mem)
  lib=$work/sysroot/lib/rustlib/wasm32-wasip2/lib
  mkdir -p "$lib/self-contained" "$tools"
  cp "$work"/target/wasm32-wasip2/release/deps/*.{rlib,rmeta} "$lib"
  cp /usr/lib/wasm32-wasi/{libc.a,crt1-*.o} "$lib/self-contained"
  mv "$work/sysroot" "$sysroot"
  rm -rf "$work"
}

need_wasm_target() {
  [[ -d $(rustc --print sysroot)/lib/rustlib/wasm32-wasip2 ]] && return
  local version sysroot
  version=$(rustc --version | cut -d' ' -f2)
  sysroot=$tools/wasm-sysroot-$version
  if [[ ! -d $sysroot ]]; then
    rustup target add wasm32-wasip2 2>/dev/null && return
    build_wasm_sysroot "$sysroot" "$version"
  fi
  export CARGO_TARGET_WASM32_WASIP2_RUSTFLAGS="--sysroot $sysroot"
}

need_typescript() { have npm || apt_install nodejs npm; }
# The Python that comes with macOS is too old.
need_python() {
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || apt_install python3 python3-venv
}
# The `openssl` that comes with macOS is LibreSSL, whose settings lack what the tests' certificates need.
need_openssl() { [[ $(openssl version 2>/dev/null) == OpenSSL* ]] || apt_install openssl; }
need_chromium() { have chromium || [[ -d "/Applications/Google Chrome.app" ]] || apt_install chromium; }
need_postgres() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || have initdb || apt_install postgresql >&2
  # shellcheck disable=SC2034
  postgres_bin=$(dirname "$({ command -v initdb; compgen -G '/usr/lib/postgresql/*/bin/initdb'; true; } | tail -1)")
}
need_redis() { have redis-server || apt_install redis-server >&2; }
# A port below the range that clients draw from, so that none takes it while its server is down.
free_port() {
  local port=$((10000 + RANDOM % 20000))
  while (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do port=$((port + 1)); done
  echo "$port"
}
# Debian puts these two in /usr/sbin, which is not on every user's PATH.
need_nginx() { PATH=$PATH:/usr/sbin have nginx || apt_install nginx-light; }
need_pgbouncer() { PATH=$PATH:/usr/sbin have pgbouncer || apt_install pgbouncer; }

# Looks where `stepwell build` does for a clang with WebAssembly's linker and libraries, and sets $wasm_clang and $wasm_target.
find_wasm_clang() {
  for wasm_clang in ${WASI_SDK_PATH:+"$WASI_SDK_PATH/bin/clang"} clang-{30..16} clang; do
    have "$wasm_clang" || continue
    have "$("$wasm_clang" -print-prog-name=wasm-ld)" || continue
    for wasm_target in wasm32-wasip1 wasm32-wasi; do
      [[ -f $("$wasm_clang" --target=$wasm_target -print-libgcc-file-name 2>/dev/null) ]] || continue
      [[ -f $("$wasm_clang" --target=$wasm_target -print-file-name=libc.a) ]] && return
    done
  done
  return 1
}
need_c() { find_wasm_clang || apt_install clang-16 lld-16 libclang-rt-16-dev-wasm32 wasi-libc; }

# Keeps the caller's own host, token and data folder out of a script that starts a host.
forget_settings() {
  local name
  for name in $(compgen -v STEPWELL_ || true); do unset "$name"; done
}

# Installs llama.cpp's server as $model_server, and a small chat model as $model_file.
need_model_server() {
  local version=9222 work
  model_server=$tools/llama.cpp-$version/bin/llama-server
  model_file=$tools/smollm2-135m-instruct.gguf
  if [[ ! -x $model_server ]]; then
    have micromamba ||
      die "micromamba is needed to install llama.cpp from conda-forge. Install it from https://mamba.readthedocs.io"
    echo "Installing llama.cpp, once" >&2
    micromamba create -y -q -p "$tools/llama.cpp-$version" -c conda-forge "llama.cpp=$version" >&2
  fi
  [[ ! -f $model_file ]] || return 0
  echo "Downloading a small chat model from Hugging Face, once" >&2
  need_python
  work=$(mktemp -d)
  python3 -m venv "$work"
  "$work/bin/pip" install --quiet --disable-pip-version-check \
    gguf==0.19.0 huggingface_hub==2.9.0 ml_dtypes==0.7.0 safetensors==0.8.0 >&2
  HF_HUB_CACHE=$work/hub "$work/bin/python" tests/agents/write_model.py "$model_file.part" >&2
  mv "$model_file.part" "$model_file"
  rm -rf "$work"
}

# The suite in tests/ links the optimised library that ships. Optimising the suite's own code as well would take
# minutes and save seconds, and `cargo test` cannot optimise the one without the other.
build_suite() {
  suite_binary=$(cargo rustc --locked --release --package stepwell --test suite \
    --message-format json-render-diagnostics -- -C "opt-level=${suite_opt_level:-0}" |
    sed -n 's/.*"executable":"\([^"]*\/suite-[^"]*\)".*/\1/p')
}

# Runs the suite, and passes the arguments to the test runner.
suite() {
  [[ -n ${suite_binary:-} ]] || build_suite
  # macOS starts with a limit of 256 open files, and one test alone opens 800 connections.
  [[ $(ulimit -n) != 256 ]] || ulimit -Sn 10240
  # Many tests mostly wait, so there are more threads than cores.
  RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) + 2))} "$suite_binary" "$@"
}

# `timed NAME COMMAND...` runs the command as a stage. When the script ends, it lists the time of each stage that it began.
timed() {
  printf '\n== %s\n' "$1"
  stage_names+=("$1")
  stage_starts+=("$SECONDS")
  trap print_stages EXIT
  "${@:2}"
}
print_stages() {
  local status=$? index last=$((${#stage_names[@]} - 1))
  stage_starts+=("$SECONDS")
  row() { printf '%4d:%02d  %s\n' $(($1 / 60)) $(($1 % 60)) "$2"; }
  [[ $status == 0 ]] || stage_names[last]="${stage_names[last]}: FAILED"
  echo
  for index in "${!stage_names[@]}"; do
    row $((stage_starts[index + 1] - stage_starts[index])) "${stage_names[index]}"
  done
  row "$SECONDS" Total
}

have cargo || die "Rust 1.95 or later is needed. Install it from https://rustup.rs"
cc --version >/dev/null 2>&1 || apt_install build-essential
need_wasm_target

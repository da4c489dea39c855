#!/bin/sh
# Make sure of a C compiler, a Python environment in the folder $1, and Java if $2 is "java".
# What is missing is installed if a package manager allows it; otherwise the command is printed.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

has_java() {
    version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p')
    [ "${version:-0}" -ge 17 ]
}

has_compiler() { echo 'int main(void){return 0;}' | ${CC:-cc} -x c -o /dev/null - 2>/dev/null; }

has_python() {
    for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        "$python" -c '
import ensurepip, os, sys, sysconfig
assert sys.version_info >= (3, 11)
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null && return 0
    done
    return 1
}

# need CHECK WHAT APT-PACKAGES DNF-PACKAGES MACOS-COMMAND
need() {
    "$1" && return 0
    sudo=$([ "$(id -u)" = 0 ] || echo "sudo ")
    if has apt-get; then install="${sudo}apt-get update -q && ${sudo}apt-get install -y -q $3"
    elif has dnf; then install="${sudo}dnf install -y $4"
    elif [ "$(uname)" = Darwin ]; then install=$5 sudo=
    else install=
    fi
    if [ -n "$install" ] && { [ -z "$sudo" ] || sudo -n true 2>/dev/null; }; then
        echo "Installing $2: $install" >&2
        sh -c "$install" >&2 && "$1" && return 0
    fi
    echo "cnfmce needs $2. Install it${install:+ with: $install}" >&2
    exit 1
}

if [ "${2:-}" = java ]; then
    need has_java "Java 17 or later (on the PATH, or at JAVA_HOME if that is set)" \
        default-jre-headless java-21-openjdk-headless "brew install --cask temurin@21"
fi
need has_compiler "a C compiler" build-essential gcc "xcode-select --install"
if [ ! -x "$1/bin/pip" ]; then
    need has_python "Python 3.11 or later with venv and its headers (PYTHON may name it)" \
        "python3-venv python3-dev" python3-devel "brew install python"
    "$python" -m venv "$1"
fi

# Installing packages and building, for the scripts that source this file.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # The scripts that source this file use it.
build_root=$(realpath -m "${WEIR_BUILD_ROOT:-$root/build}")

say() {
    printf '==> %s\n' "$*"
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# install_packages [PACKAGE...]: whatever is missing of these and of deploy/packages.txt.
install_packages() {
    local wanted package missing=() sudo=()
    mapfile -t wanted <"$root/deploy/packages.txt"
    wanted+=("$@")
    if ! command -v apt-get >/dev/null; then
        say "No apt here, so assuming the equivalents of Debian's: ${wanted[*]}"
        return
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i\ * ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    if [[ $(id -u) == 0 ]]; then
        say "Installing with apt: ${missing[*]}"
    elif command -v sudo >/dev/null; then
        say "Installing with apt, which needs sudo: ${missing[*]}"
        sudo=(sudo)
    else
        die "packages are missing and there is no sudo. As root, run:" \
            "apt-get update && apt-get install ${missing[*]}"
    fi
    # One broken third-party source fails the update, though the install may well succeed.
    "${sudo[@]}" apt-get -qq update || say "Could not refresh every package list; trying anyway"
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 \
        install --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install: ${missing[*]}"
}

# configure DIRECTORY [CMAKE_OPTION...]
configure() {
    cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING "${@:2}" >/dev/null ||
        die "cmake failed. If the checkout has moved, delete $1 and try again."
}

# build DIRECTORY [TARGET...]
build() {
    local quiet=()
    [[ -t 1 ]] || quiet=(--quiet)
    say "Building in $1"
    ninja -C "$1" -j "$(nproc)" "${quiet[@]}" "${@:2}"
}

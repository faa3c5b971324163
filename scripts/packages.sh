# shellcheck shell=bash
# Sourced by the other scripts: installs the system packages that are missing.

# install_packages DEBIAN_PACKAGE...
install_packages() {
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)

    echo "Installing ${missing[*]}" >&2
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    if ! { "${apt[@]}" update && "${apt[@]}" install --no-install-recommends "${missing[@]}"; } >&2; then
        echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
        echo "On a system without apt, install their equivalents, such as hwloc-devel." >&2
        return 1
    fi
}

# What building needs, however it was installed.
prepare_build() {
    if ! command -v cargo >/dev/null; then
        echo "cargo is not on the PATH. Install Rust 1.94 or later: https://rustup.rs" >&2
        return 1
    fi
    if ! { command -v cc && pkg-config --atleast-version=2.8 hwloc && pkg-config libudev; } &>/dev/null; then
        install_packages gcc libc6-dev pkg-config libhwloc-dev libudev-dev
    fi
}

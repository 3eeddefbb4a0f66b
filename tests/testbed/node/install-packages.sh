#!/bin/sh
# Installs the Debian packages that the test node needs.
set -eu
packages="busybox-static containerd containernetworking-plugins docker-registry iproute2 nftables runc util-linux"
packages="$packages libwrap0 openssh-client python3"

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "Not root on Debian, so nothing was installed. The test node needs: $packages"
  exit 0
fi
# --no-remove: containerd conflicts with Docker's own build of it, which must not be uninstalled unasked.
# shellcheck disable=SC2086
if ! dpkg --status $packages >/dev/null 2>&1; then
  apt-get update --quiet=2
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --no-install-recommends --no-remove $packages
fi

# Installing these two would give the machine a user, sudo rules and a listening server. So they are only
# unpacked, with no setuid bit, and the tests mount them inside their sandbox.
unpacked="$(cd "$(dirname "$0")/../../.." && pwd)/.build/sshd"
if [ ! -d "$unpacked" ]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  apt-get download --quiet=2 openssh-server sudo || { apt-get update --quiet=2 && apt-get download --quiet=2 openssh-server sudo; }
  for package in *.deb; do dpkg-deb --extract "$package" files; done
  chmod -R u-s files
  mkdir -p "$(dirname "$unpacked")"
  mv files "$unpacked"
fi

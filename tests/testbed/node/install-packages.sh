#!/bin/sh
# Installs the Debian packages that the test node needs.
set -eu
packages="busybox-static containerd containernetworking-plugins docker-registry iproute2 nftables runc util-linux"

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

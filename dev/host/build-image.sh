#!/bin/bash
# Builds the disk, kernel and initrd of a Debian guest in OUT. It needs root, and namespaces of its own for mounts and
# processes, so that no package's script can reach this machine.
#   build-image.sh OUT NOMAD NOMAD_VERSION
set -euo pipefail
out=$1 nomad=$2 version=$3
here=$(dirname "$0")
root=$out/root

packages=systemd,systemd-sysv,dbus,udev,kmod,procps,iproute2,iptables,linux-image-cloud-amd64,docker.io,apparmor
debootstrap --variant=minbase --include="$packages,containernetworking-plugins,busybox-static" bookworm "$root"

cp "$nomad" "$root/usr/local/bin/nomad"
cp "$here"/files/*.{service,socket} "$root/etc/systemd/system/"
cp "$here/files/ethernet.network" "$root/etc/systemd/network/"
echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
printf 'bridge\nbr_netfilter\n' >"$root/etc/modules-load.d/bridge.conf"
mkdir -p "$root/etc/nomad.d" "$root/srv/packages"

# A package with a configuration file, whose installation notes what it finds.
package() {
  local dir=$out/package
  mkdir -p "$dir/DEBIAN" "$dir/etc"
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: tests\nDescription: a sample\n' "$1" "$2" >"$dir/DEBIAN/control"
  echo "/etc/$1.conf" >"$dir/DEBIAN/conffiles"
  echo "from version $2" >"$dir/etc/$1.conf"
  install -m 755 "$here/files/postinst" "$dir/DEBIAN/postinst"
  dpkg-deb --root-owner-group -Zgzip --build "$dir" "$root/srv/packages/$1_$2.deb"
  rm -r "$dir"
}
package sample 1
package sample 2
package nomad "$version-0"
package nomad "$version-1"
(
  cd "$root/srv/packages"
  for file in sample_2.deb "nomad_$version-1.deb"; do
    dpkg-deb --field "$file"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$file" "$(stat -c %s "$file")" "$(sha256sum <"$file" | cut -d' ' -f1)"
  done >Packages
)
echo 'deb [trusted=yes] file:/srv/packages ./' >"$root/etc/apt/sources.list"
rm -rf "$root"/var/lib/apt/lists/* "$root"/var/cache/apt/archives/*.deb

# No image can be pulled, so the containers' one is made from busybox.
mkdir -p "$out/image/bin"
cp "$root/bin/busybox" "$out/image/bin/"
ln -s busybox "$out/image/bin/sleep"
tar -C "$out/image" -cf "$root/srv/busybox.tar" .

chroot "$root" systemctl enable systemd-networkd nomad relay.socket shell.socket
chroot "$root" systemctl mask getty@tty1 serial-getty@ttyS0 apt-daily.timer apt-daily-upgrade.timer e2scrub_reap systemd-networkd-wait-online

cp "$root"/boot/vmlinuz-* "$out/kernel"
cp "$root"/boot/initrd.img-* "$out/initrd"
mke2fs -q -t ext4 -d "$root" "$out/disk.new" 4G
rm -r --one-file-system "$root" "$out/image"
mv "$out/disk.new" "$out/disk"

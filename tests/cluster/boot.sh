#!/bin/sh
# boot.sh ROOT: in fresh namespaces, makes ROOT the root, with this host's /usr, and becomes systemd.
set -eu
cd "$1"
mount --bind . .
cd "$1"
mkdir -p usr proc sys dev run tmp var/tmp etc/alternatives old
for name in bin lib lib64 sbin; do ln -s usr/$name $name; done
for folder in usr etc/alternatives; do mount --bind -o ro /$folder $folder; done
cp /etc/ld.so.cache /etc/os-release etc
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty ptmx; do cp -a /dev/$device dev; done
mkdir dev/pts dev/shm
mount -t tmpfs -o mode=755 tmpfs run
pivot_root . old
umount -l /old
ip link set lo up
exec env -i container=other SYSTEMD_UNIT_PATH=/etc/systemd/system:/opt/lib/systemd/system \
    /lib/systemd/systemd --unit=basic.target

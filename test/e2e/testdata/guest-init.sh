#!/bin/busybox sh
# The whole system of the boot tests' guests. It reads the arguments that ironcore's images read, and tells the console what it got.
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /root
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

argument() { tr ' ' '\n' </proc/cmdline | sed -n "s/^$1=//p"; }
button=$(grep -l 'Power Button' /sys/class/input/event*/device/name | cut -d/ -f5)
(head -c 1 "/dev/input/$button" >/dev/null && echo 'GUEST shuts down' && poweroff -f) &

printf '#!/bin/sh\n[ "$1" != bound ] || ifconfig eth0 "$ip" netmask "$subnet"\n' >/bin/lease
chmod +x /bin/lease
ifconfig eth0 up
udhcpc -q -T 1 -t 60 -i eth0 -s /bin/lease

echo "GUEST arguments $(cat /proc/cmdline)"
wget -q -O /root.squashfs "$(argument gl.url)" && mount -t squashfs -o loop /root.squashfs /root
echo "GUEST image $(cat /root/release)"
echo "GUEST ignition $(wget -q -O - "$(argument ignition.config.url)")"
base=$(argument berth.boot)
export base
wget -q -O - "$base/user-data/script" | sh
echo 'GUEST idles'
sleep inf

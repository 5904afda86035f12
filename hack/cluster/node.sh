# The node of hack/cluster/run. The host's cgroups and kernel settings are read-only to it, so pods' limits are not enforced.

pod_cidr=10.99.1.0/24

read_only() { mount --bind "$1" "$1" && mount -o remount,bind,ro "$1"; }

# The kubelet exits unless it reads these values. It is shown copies, and the host keeps its own.
show_sysctl() {
  echo "$2" >"$dir/sysctl/${1//\//.}"
  mount --bind "$dir/sysctl/${1//\//.}" "/proc/sys/$1"
}

isolate() {
  hostname node
  mount -t sysfs -o ro sysfs "$dir/sysctl" && mount --bind "$dir/sysctl/class/net" /sys/class/net && umount "$dir/sysctl"
  awk '$3 ~ /^cgroup2?$/ {print $2}' /proc/mounts | xargs -r -n 1 mount -o remount,bind,ro
  for tree in vm kernel fs; do read_only /proc/sys/$tree; done
  show_sysctl vm/overcommit_memory 1
  show_sysctl kernel/panic 10
  show_sysctl kernel/panic_on_oops 1
  local resolv
  resolv=$(realpath -m /etc/resolv.conf)
  mount -t tmpfs tmpfs /run
  # With systemd-resolved, that file was in /run.
  [ -e "$resolv" ] || install -D /dev/null "$resolv"
  mount --bind "$dir/var-lib" /var/lib
  mount --bind "$dir/var-log" /var/log
  mount --make-rshared /
  ip link set lo up
  ip link add uplink type veth peer name nowhere
  ip address add $node_ip/24 dev uplink
  ip link set uplink up
  ip link set nowhere up
  # A dead end: a packet needs a route before kube-proxy's rules rewrite a Service's address.
  ip route add default dev uplink
}

start_runtime() {
  # As rootless, runc puts up with read-only cgroups.
  printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' | install -m 755 /dev/stdin "$dir/runc"
  cat >"$dir/containerd.toml" <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
  path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/busybox:test"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = { BinaryName = "$dir/runc" }
END
  cat >"$dir/cni/pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$pod_cidr"}}]}
END
  start containerd --config "$dir/containerd.toml"
  await ctr version
  for image in "$cache"/images/*.tar "$root"/bin/{berth,orders}-image.tar; do
    ctr -n k8s.io images import "$image" >/dev/null
  done &
  importing=$!
}

start_node() {
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
# The kubelet can take a force-deleted pod for one that is resized, and then panics, since pods have no cgroups here.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
END
  wait $importing
  start kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip $node_ip
  start kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr $pod_cidr --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  await kubectl wait --for=condition=Ready node/node --timeout=1s
  await kubectl get serviceaccount default
}

#!/bin/bash
# Makes the machine a Kubernetes node. It runs there, beside the programs and logins that it names.
# Usage: start.sh ADDRESS KUBELET_PORT
set -euo pipefail
address=$1 port=$2 here=$(dirname "$(realpath "$0")")
cd "$here"

# With one thread and fewer collections, a Go program wastes less of the emulated CPU.
service() {
    systemd-run --quiet --unit "node-$1" --same-dir -p Delegate=yes -E GOMAXPROCS=1 -E GOGC=400 "${@:2}"
}

modprobe -a overlay br_netfilter nf_conntrack
sysctl -q net.ipv4.ip_forward=1
install -D pods.conflist /etc/cni/net.d/pods.conflist

service containerd -p Type=notify containerd --config containerd.toml
# Each pod's first container only waits and reaps, as catatonit does with -P.
./import.sh localhost/pause:1 /usr/bin/catatonit <<< '{"Entrypoint": ["/catatonit", "-P"]}'

service dns -E ADDRESS="$address" "$here/coredns" -conf Corefile
service proxy "$here/kube-proxy" --kubeconfig kubeconfig --hostname-override localhost \
    --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0 --iptables-sync-period 10m
# The API server finds a kubelet by its node's name, and has a forward to this one on its loopback.
service kubelet "$here/kubelet" --kubeconfig kubeconfig --hostname-override localhost \
    --config kubelet.yaml --node-ip "$address" --port "$port" --housekeeping-interval 1m

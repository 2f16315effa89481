#!/bin/bash
# Gives containerd an image that holds one file, and prints the folder into which it is unpacked.
# Usage: import.sh NAME FILE < CONFIG, where CONFIG is JSON with the entry point, the user and so on.
set -euo pipefail
name=$1 file=$(basename "$2")
cd "$(mktemp -d)"

tar -cf layer.tar -C "$(dirname "$2")" --dereference "$file"
cat > config.json <<JSON
{"architecture": "amd64", "os": "linux", "config": $(cat),
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c -64)"]}}
JSON
cat > manifest.json <<JSON
[{"Config": "config.json", "RepoTags": ["$name"], "Layers": ["layer.tar"]}]
JSON
tar -c manifest.json config.json layer.tar | ctr --namespace k8s.io images import - >&2
dirname /var/lib/containerd/*.overlayfs/snapshots/*/fs/"$file"

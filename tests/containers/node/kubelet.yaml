apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
authentication:
  x509: {clientCAFile: certs/to-kubelet.crt}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
resolvConf: ""
runtimeRequestTimeout: 10m

# These spare the emulated CPU. Each container still has its own limits.
cgroupsPerQOS: false
enforceNodeAllocatable: []
cpuManagerReconcilePeriod: 10m
nodeStatusUpdateFrequency: 1m
volumeStatsAggPeriod: 10m

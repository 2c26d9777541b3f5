apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /run/state/ca.crt}}
tlsCertFile: /run/state/server.pem
tlsPrivateKeyFile: /run/state/server.pem
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# Stop with an error if `seal` has missed a setting.
protectKernelDefaults: true
oomScoreAdj: 0
volumePluginDir: /run/volume-plugins
registryPullQPS: 0
# The disk is the machine's, and how full it is says nothing about the node.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100

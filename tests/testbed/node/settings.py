"""The configuration of the node's programs."""

import json

from .registry import HOST
from .sandbox import ADDRESS, BRIDGE, CNI_PLUGINS, POD_RANGE

SOCKET = "/run/containerd/containerd.sock"
PAUSE = "pause:latest"

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": ADDRESS,
    "clusterDNS": ["10.96.0.10"],  # Nothing answers there, but without one every pod gets a warning event.
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "0%"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "nodeLeaseDurationSeconds": 8,
    "oomScoreAdj": 0,
    "registryPullQPS": 0,
    "serializeImagePulls": False,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}

# With the conntrack settings at 0, kube-proxy changes nothing outside its network namespace.
PROXY_FLAGS = (
    "--proxy-mode=nftables",
    f"--cluster-cidr={POD_RANGE}",
    "--oom-score-adj=0",
    "--conntrack-max-per-core=0",
    "--conntrack-tcp-timeout-established=0",
    "--conntrack-tcp-timeout-close-wait=0",
)


def write_containerd(directory):
    """Returns the path of containerd's configuration."""
    bridge = {
        "type": "bridge",
        "bridge": BRIDGE,
        "isDefaultGateway": True,
        "ipam": {"type": "host-local", "subnet": POD_RANGE},
    }
    files = {
        "cni/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
        # The collection's default images are on quay.io. This makes them resolve to the stand-ins.
        "hosts/quay.io/hosts.toml": f'server = "http://{HOST}"\n[host."http://{HOST}"]\n',
        "containerd.toml": f"""
            version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{HOST}/{PAUSE}"
            restrict_oom_score_adj = true
            disable_hugetlb_controller = true
            disable_apparmor = true
            cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = "{directory}/cni" }}
            registry = {{ config_path = "{directory}/hosts" }}
        """,
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "containerd.toml"

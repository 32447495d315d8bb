// The flags and files of the one-node cluster. All paths and addresses are those inside its namespaces.
import { commonApiServerFlags, SERVICE_RANGE } from '../../runtime/testing/control-plane-flags.js';

export const NODE_NAME = 'node';
export const NODE_ADDRESS = '10.90.0.1';
export const FIRST_SERVICE = '10.96.0.1';
export const API_PORT = 6443;
export const DATA = '/run/data';
export const PROGRAMS = '/run/programs';
export const CNI_PLUGINS = '/usr/lib/cni';
export const CONTAINERD_SOCKET = '/run/containerd/containerd.sock';
export const PAUSE_IMAGE = 'localhost/pause:1';

/**
 * It fails if the node could change the machine, and hides the folders that anyone can write to. Some paths of kubelet
 * and containerd are fixed. The API server needs a route to a ClusterIP before kube-proxy's rules apply.
 */
export const prepareScript = `
  for path in /proc/sys/kernel/panic /proc/sys/vm/overcommit_memory /sys/fs/cgroup /sys/fs/cgroup/*/cgroup.procs; do
    if [ -w "$path" ]; then echo "The node could write to the machine's $path." >&2; exit 1; fi
  done
  for path in /tmp /var/tmp /dev/shm; do mount -n -t tmpfs tmpfs $path; done
  for name in lib log; do mkdir ${DATA}/$name; mount -n --bind ${DATA}/$name /var/$name; done
  mount -n --make-rshared /
  ip link set lo up
  ip link add node0 type veth peer name node1
  ip address add ${NODE_ADDRESS}/24 dev node0
  ip link set node0 up
  ip link set node1 up
  ip route add ${SERVICE_RANGE} dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward
`;

export const apiServerFlags = [
  ...commonApiServerFlags,
  `--secure-port=${API_PORT}`,
  `--advertise-address=${NODE_ADDRESS}`,
  '--kubelet-preferred-address-types=InternalIP',
];

export const schedulerFlags = ['--kubeconfig=kubeconfig', '--secure-port=0', '--leader-elect=false'];

export const controllerManagerFlags = [
  ...schedulerFlags,
  '--root-ca-file=apiserver.crt',
  '--service-account-private-key-file=service-account.key',
];

export const kubeletFlags = [
  '--config=kubelet.json',
  '--kubeconfig=kubeconfig',
  `--node-ip=${NODE_ADDRESS}`,
  `--hostname-override=${NODE_NAME}`,
];

export const volumeNamed = (name: string) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], capacity: { storage: '100Gi' }, hostPath: { path: `${DATA}/${name}` } },
});

export const configFiles = {
  'containerd.toml': `version = 2
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "${PAUSE_IMAGE}"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${CNI_PLUGINS}"
conf_dir = "${DATA}/cni"
[plugins."io.containerd.internal.v1.opt"]
path = "${DATA}/opt"
`,
  'cni/10-pods.conflist': {
    cniVersion: '1.0.0',
    name: 'pods',
    plugins: [{ type: 'ptp', ipam: { type: 'host-local', subnet: '10.91.0.0/16', routes: [{ dst: '0.0.0.0/0' }] } }],
  },
  'kubelet.json': {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    containerRuntimeEndpoint: `unix://${CONTAINERD_SOCKET}`,
    featureGates: { KubeletInUserNamespace: true },
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    failCgroupV1: false,
    failSwapOn: false,
    localStorageCapacityIsolation: false,
    makeIPTablesUtilChains: false,
    resolvConf: '',
    volumePluginDir: `${DATA}/volume-plugins`,
    // No image could be pulled again.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '1Mi' },
  },
  'kube-proxy.json': {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    clientConnection: { kubeconfig: 'kubeconfig' },
    hostnameOverride: NODE_NAME,
    mode: 'nftables',
    // With these it leaves the machine's own sysctls alone.
    conntrack: { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
  },
};

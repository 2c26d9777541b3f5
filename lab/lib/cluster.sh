# shellcheck shell=bash disable=SC2154
# A Kubernetes cluster of one node, and its registry. What runs inside the node is in lab/node/.

cluster=$live/kubernetes
node_address=198.51.100.7
registry_address=198.51.100.8
registry_name=registry.cluster.test

fetch_kubernetes() {
  local prefix=$cache/kubernetes
  say "fetching Kubernetes"
  conda_install "$prefix" kubernetes-server=1.34 kubernetes-client=1.34 etcd cni-plugins
  unpack_packages "$prefix/debian" catatonit
  # Hard links, because the node sees this folder under another name.
  mkdir -p "$prefix/node" "$cache/bin/kubernetes"
  cp -alL "$prefix"/bin/{kube*,etcd} "$prefix/lib/cni" "$prefix/debian/usr/bin/catatonit" \
    "$cache"/docker/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$prefix/node/"
  ln -sf "$prefix/bin/kubectl" "$cache/bin/kubernetes/"
}

# Commands run where the default Docker is, as on a laptop that builds and pushes the images.
use_cluster() {
  use_engine docker
  export LAB_ENGINE=kubernetes HOLE_RUNTIME=kubernetes LAB_BIN=$cache/bin/kubernetes
  export KUBECONFIG=$cluster/$lab_user.kubeconfig LAB_ADMIN_KUBECONFIG=$cluster/admin.kubeconfig
  export LAB_REGISTRY=$registry_name LAB_NODE=$node_address LAB_ETCD=$cluster/etcd
  export PATH=$LAB_BIN:$PATH
  # Tests give their users LAB_BIN alone.
  [[ -L $LAB_BIN/docker ]] || { mkdir -p "$LAB_BIN" && ln -sf "$cache/bin/docker/docker" "$LAB_BIN/"; }
}

# new_certificate OPTION...: prints a key and its certificate.
new_certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -keyout - -out - "$@" 2>/dev/null
}

# cluster_certificate NAME SUBJECT OPTION...
cluster_certificate() {
  new_certificate -CA "$cluster/ca.crt" -CAkey "$cluster/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -subj "${@:2}" >"$cluster/$1.pem"
}

# make_kubeconfig NAME SUBJECT
make_kubeconfig() {
  cluster_certificate "$1" "$2"
  cat >"$cluster/$1.kubeconfig" <<CONFIG
apiVersion: v1
kind: Config
current-context: lab
contexts:
  - name: lab
    context:
      cluster: lab
      user: $1
      namespace: $lab_user
clusters:
  - name: lab
    cluster:
      server: https://$node_address:6443
      certificate-authority-data: $(base64 -w0 "$cluster/ca.crt")
users:
  - name: $1
    user:
      client-certificate-data: $(openssl x509 -in "$cluster/$1.pem" | base64 -w0)
      client-key-data: $(openssl pkey -in "$cluster/$1.pem" | base64 -w0)
CONFIG
}

make_credentials() {
  new_certificate -subj '/CN=hole lab cluster' -keyout "$cluster/ca.key" -out "$cluster/ca.crt"
  openssl ecparam -genkey -noout -name prime256v1 -out "$cluster/accounts.key"
  cluster_certificate server /CN=node -addext "subjectAltName=IP:$node_address,IP:10.96.0.1"
  make_kubeconfig admin /O=system:masters/CN=admin
  make_kubeconfig node /O=system:nodes/CN=system:node:node
  make_kubeconfig "$lab_user" "/CN=$lab_user"
}

start_registry() {
  is_running registry && return
  ip -n "$world" address replace "$registry_address/32" dev internet
  echo "A $registry_address" >"$live/zone/$registry_name"
  "$lab/world/certificate" public "$live/registry.pem" "$registry_name"
  cat >"$live/registry.yaml" <<CONFIG
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: "$LAB_DIR/storage/registry"}, delete: {enabled: true}}
http: {addr: "$registry_address:443", tls: {certificate: "$live/registry.pem", key: "$live/registry.pem"}}
CONFIG
  start_daemon registry nsenter --net="/run/netns/$world" \
    "$cache/servers/usr/bin/docker-registry" serve "$live/registry.yaml"
  wait_until "${on_host[@]}" curl -fs --cacert "$cache/ca/public.crt" "https://$registry_name/v2/"
}

push_pause_image() {
  tar -cC "$cache/kubernetes/node" catatonit |
    docker import --change 'ENTRYPOINT ["/catatonit", "-P"]' --change 'USER 65535:65535' - "$registry_name/pause:lab"
  docker push "$registry_name/pause:lab"
} >/dev/null

# One in each hierarchy, listed in a file. In version 1 it lies below ours, and so within our limits.
# Version 2 gives no controllers to the children of a cgroup that has processes.
make_node_cgroups() {
  local target type options controllers path folder
  while read -r _ target type options _; do
    while IFS=: read -r _ controllers path; do
      [[ $type == cgroup && ,$options, == *,${controllers%%,*},* || $type == cgroup2 && -z $controllers ]] || continue
      [[ $type == cgroup ]] || path=
      folder=$target${path%/}/$namespace_prefix-node
      echo "$folder" >>"$cluster/cgroups"
      mkdir -p "$folder"
      [[ $controllers != *cpuset* ]] || cp "$folder"/../cpuset.{cpus,mems} "$folder"
    done </proc/self/cgroup
  done < <(grep -E '^\S+ /sys/fs/cgroup\S* cgroup2? ' /proc/mounts)
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

booted_or_ended() { [[ -e $cluster/booted ]] || ! is_running kubernetes; }

start_cluster() {
  [[ -e $cluster/ready ]] && is_running kubernetes && is_running registry && return
  stop_cluster
  once kubernetes-programs fetch_kubernetes
  mkdir -p "$cluster"/{lib,log,tmp}
  add_host kubernetes "$node_address"
  make_credentials
  make_node_cgroups
  # shellcheck disable=SC2016
  start_daemon kubernetes env -i PATH="$PATH" LAB_DIR="$LAB_DIR" NODE_ADDRESS="$node_address" sh -ec '
    while read -r folder; do echo $$ >"$folder/cgroup.procs"; done <"$0/cgroups"
    exec "$@"' "$cluster" nsenter --net="$LAB_NAMESPACES-kubernetes" \
    unshare --pid --mount --cgroup --ipc --uts --mount-proc --kill-child \
    "$lab/node/seal" "$cluster" "$cache/kubernetes/node"
  start_registry
  push_pause_image
  wait_until booted_or_ended
  is_running kubernetes || fail "the cluster ended at its start (logs are in $live/logs)"
  touch "$cluster/ready"
}

# The node's processes end with its first, and its mounts with them.
stop_cluster() {
  local folder
  stop_daemon kubernetes KILL
  if [[ -e $cluster/cgroups ]]; then
    while read -r folder; do wait_until remove_cgroup "$folder"; done <"$cluster/cgroups"
  fi
  remove_namespace "$namespace_prefix-kubernetes"
  rm -rf --one-file-system "$cluster" "$live/kubernetes.wired"
}

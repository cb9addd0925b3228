#!/usr/bin/env bash
# A real kube-apiserver and etcd on loopback, without nodes or controllers.
#
#   tools/cluster.sh start FOLDER     starts them on free ports, and prints the path of their kubeconfig
#   tools/cluster.sh stop FOLDER      stops the two that were started there
#   tools/cluster.sh run COMMAND...   starts them, runs the command with KUBECONFIG set, and stops them
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"

# They are drawn from below the range that the kernel gives out, so that no client takes one before its server does.
free_ports() {
  python3 - "$1" << 'PYTHON'
import random, socket, sys

ports = []
while len(ports) < int(sys.argv[1]):
    port = random.randrange(20000, 32000)
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            continue
    ports = sorted({*ports, port})
print(*ports)
PYTHON
}

# A pid alone could be another process's by now. Ours has this folder among its arguments.
is_running() {
  [[ -f $folder/$1.pid && $(ps -ww -o args= -p "$(cat "$folder/$1.pid")") == *"$folder/"* ]]
}

launch() {
  "$@" < /dev/null > "$folder/$1.log" 2>&1 &
  echo $! > "$folder/$1.pid"
}

# Their data is thrown away, so neither is given time to save it.
stop() {
  local name
  for name in kube-apiserver etcd; do
    if is_running "$name"; then
      kill -KILL "$(cat "$folder/$name.pid")"
      wait "$(cat "$folder/$name.pid")" 2> /dev/null || true
      while is_running "$name"; do sleep 0.05; done
    fi
    rm -f "$folder/$name.pid"
  done
}

await_ready() {
  local deadline=$((SECONDS + 120)) name
  until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null --cacert "$folder/certs/apiserver.crt" \
    --header "Authorization: Bearer $token" "$server/readyz"; do
    sleep 0.2
    for name in etcd kube-apiserver; do
      is_running "$name" || die "$name ended: $(tail -n 5 "$folder/$name.log")"
    done
    ((SECONDS < deadline)) || die "the API server is not ready after two minutes: $(tail -n 5 "$folder/kube-apiserver.log")"
  done
}

start() {
  local name client peer secure token server
  for name in kube-apiserver etcd; do
    need "$name" "run tools/build.sh $name"
  done
  for name in curl openssl ps python3; do
    need "$name" "install it"
  done
  read -r client peer secure < <(free_ports 3)
  token=$(openssl rand -hex 16) server=https://127.0.0.1:$secure
  echo "$token,admin,admin,system:masters" > "$folder/tokens.csv"
  openssl genrsa -out "$folder/service-account.key" 2048 2> /dev/null

  # etcd 3.4 refuses to start on arm64 unless told.
  ETCD_UNSUPPORTED_ARCH=arm64 launch etcd --data-dir "$folder/etcd" --initial-cluster "default=http://127.0.0.1:$peer" \
    --listen-client-urls "http://127.0.0.1:$client" --advertise-client-urls "http://127.0.0.1:$client" \
    --listen-peer-urls "http://127.0.0.1:$peer" --initial-advertise-peer-urls "http://127.0.0.1:$peer"
  launch kube-apiserver --etcd-servers "http://127.0.0.1:$client" --cert-dir "$folder/certs" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$secure" --endpoint-reconciler-type none \
    --token-auth-file "$folder/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/16 \
    --service-account-issuer "$server" --service-account-key-file "$folder/service-account.key" \
    --service-account-signing-key-file "$folder/service-account.key" --disable-admission-plugins ServiceAccount
  await_ready

  cat > "$folder/kubeconfig" << KUBECONFIG
apiVersion: v1
kind: Config
current-context: pulumi-stress
contexts: [{name: pulumi-stress, context: {cluster: pulumi-stress, user: admin}}]
users: [{name: admin, user: {token: "$token"}}]
clusters:
  - name: pulumi-stress
    cluster:
      server: $server
      certificate-authority-data: $(openssl base64 -A -in "$folder/certs/apiserver.crt")
KUBECONFIG
}

case ${1:-}:$# in
  start:2)
    umask 077
    mkdir -p "$2"
    folder=$(cd "$2" && pwd)
    if is_running etcd || is_running kube-apiserver; then
      die "a cluster runs in $folder already"
    fi
    trap stop EXIT
    start
    trap - EXIT
    echo "$folder/kubeconfig"
    ;;
  stop:2)
    [[ -d $2 ]] || die "there is no folder $2"
    folder=$(cd "$2" && pwd)
    stop
    ;;
  run:1) die "run needs a command" ;;
  run:*)
    folder=$(mktemp -d)
    trap 'stop; rm -rf "$folder"' EXIT
    start
    KUBECONFIG=$folder/kubeconfig "${@:2}"
    ;;
  *) die "usage: tools/cluster.sh start FOLDER | stop FOLDER | run COMMAND..." ;;
esac

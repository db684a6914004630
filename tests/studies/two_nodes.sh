#!/usr/bin/env bash
# Run a command on the head of a Ray cluster whose only worker node has a network namespace of its
# own, and sees an empty working folder. Run this in new user, network, mount and PID namespaces.
# The one link joins the two nodes, and neither has a route to anywhere else.
set -euo pipefail
ray=(ray start --disable-usage-stats --object-store-memory 600000000)
export RAY_USAGE_STATS_ENABLED=0

unshare --net --mount sleep infinity &
node=$!
until [ "$(cat /proc/$node/comm)" = sleep ]; do sleep 0.05; done
on_node() { nsenter --target $node --net --mount --preserve-credentials "$@"; }

ip link add name head type veth peer name node netns $node
ip address add 10.77.0.1/24 dev head
on_node ip address add 10.77.0.2/24 dev node
for link in lo head; do ip link set dev $link up; done
for link in lo node; do on_node ip link set dev $link up; done
on_node mount -t tmpfs none "$PWD"
on_node mount -t tmpfs none "$RAY_TMPDIR"

# Without this variable, the head looks for its own address by a route to a public name server.
RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 "${ray[@]}" --head --node-ip-address 10.77.0.1 --port 6379 \
    --num-cpus 0 --include-dashboard false >/dev/null
on_node "${ray[@]}" --address 10.77.0.1:6379 --node-ip-address 10.77.0.2 --num-cpus 1 >/dev/null
"$@"

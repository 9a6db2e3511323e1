#!/bin/sh
# Usage, as root and with iproute2: two_hosts.sh LAZULI
# Trains over TCP between two network namespaces, kills one rank, and resumes on one.
set -eu
lazuli=$(realpath "$1")
chess=$(realpath "$(dirname "$0")/../../examples/chess")
folder=$(mktemp -d)
trap 'ip netns delete lazuli-1; ip netns delete lazuli-2; rm -r "$folder"' EXIT
cd "$folder"

ip netns add lazuli-1
ip netns add lazuli-2
ip link add wire netns lazuli-1 type veth peer wire netns lazuli-2
for host in 1 2; do
  ip -n lazuli-$host address add 10.77.0.$host/24 dev wire
  ip -n lazuli-$host link set wire up
  ip -n lazuli-$host link set lo up
done
# In place of ssh. With a name of its own, Open MPI takes the second host for another machine.
cat >enter <<'END'
#!/bin/sh
shift
exec ip netns exec lazuli-2 unshare --uts sh -c "hostname second; $*"
END
chmod +x enter

set -- train "$chess/standard.json" --format binpack --data "$chess/train.binpack" --batch 1024 --threads 1 --resume
ip netns exec lazuli-1 mpirun --allow-run-as-root --quiet --bind-to none --host 10.77.0.1,10.77.0.2 \
  --mca plm_rsh_agent "$folder/enter" --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include wire \
  --mca oob_tcp_if_include wire "$lazuli" "$@" --distributed --steps 1000000 --checkpoint-every 20 --log log.jsonl \
  --out ranks.safetensors &
job=$!
until grep -qs '"step":300,' log.jsonl; do
  kill -0 $job
  sleep 0.1
done
echo "The wire has carried $(ip netns exec lazuli-2 cat /sys/class/net/wire/statistics/tx_bytes) bytes from rank 1."

for process in $(ip netns pids lazuli-2); do
  [ "$(realpath "/proc/$process/exe")" != "$lazuli" ] || kill -KILL "$process"
done
killed=$(date +%s)
if wait $job; then exit 1; fi
seconds=$(($(date +%s) - killed))
echo "The job ended $seconds s after rank 1 was killed."
[ $seconds -le 30 ]

"$lazuli" "$@" --steps 600 --out ranks.safetensors --log log.jsonl 2>resumed
grep 'resuming from step [1-9]' resumed
[ "$(wc -l <log.jsonl)" = 600 ]
echo "It has resumed on one rank."

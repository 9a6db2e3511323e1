#!/bin/sh
# Open MPI's mpirun, kept to this machine, with more ranks than cores allowed. Ranks that hang fail their test.
[ "$(id -u)" != 0 ] || set -- --allow-run-as-root "$@"
exec mpirun --quiet --timeout 300 --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader \
  --mca oob_tcp_if_include lo "$@"

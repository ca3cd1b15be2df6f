#!/bin/bash
# Ends this machine once the modification time of the lease has passed. Each heartbeat moves that time on.
# Arguments: the lease, the login that may renew it, and the seconds that the first heartbeat may take.
lease=$1 login=$2 allowance=$3

if [ -e "$lease" ]; then
  sleep $((allowance < 180 ? allowance : 180)) # after a reboot, so that heartbeats can resume
else
  touch -d "+$allowance seconds" "$lease.new"
  chown "$login" "$lease.new"
  mv "$lease.new" "$lease"
fi

while :; do
  sleep 2
  # If stat fails because memory is short, the lease may still be valid, so try again.
  deadline=$(stat -c %Y "$lease") || [ ! -e "$lease" ] || continue
  if ((deadline <= EPOCHSECONDS)); then
    bash /etc/rentbench/end.sh
    sleep 30
  fi
done

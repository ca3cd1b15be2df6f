# Lambda has only keys for the whole account, and does not tell a machine its id. So it is looked up by its name,
# and if several have that name, by its address too.
lambda() {
  curl --silent --show-error --fail --max-time 60 --header @/etc/rentbench/authorization \
    --header 'Content-Type: application/json' "https://cloud.lambdalabs.com/api/v1/$1" "${@:2}"
}

mine=$(lambda instances | python3 -c '
import json, sys
named = [one for one in json.load(sys.stdin)["data"] if one.get("name") == sys.argv[1]]
mine = [one for one in named if {one.get("ip"), one.get("private_ip")} & set(sys.argv[2].split())] or named
print(json.dumps([one["id"] for one in mine]))
' "$(</etc/rentbench/name)" "$(hostname -I)") || exit
sleep 1 # Lambda allows one request a second
lambda instance-operations/terminate --data "{\"instance_ids\": $mine}"

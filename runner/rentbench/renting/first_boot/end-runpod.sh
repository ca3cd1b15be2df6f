# RunPod gives each Pod a key of its own. Some users report that it may only stop its Pod, which ends the GPUs' rent too.
runpod() {
  curl --silent --show-error --fail --max-time 60 --header @<(echo "Authorization: Bearer $RUNPOD_API_KEY") \
    --header 'Content-Type: application/json' "https://api.runpod.io/v2/pods/$RUNPOD_POD_ID$1" "${@:2}"
}

runpod '' --request DELETE || runpodctl pod delete "$RUNPOD_POD_ID" || runpod /action --data '{"action": "stop"}'

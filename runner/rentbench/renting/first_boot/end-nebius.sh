# The token is that of the machine's service account. Shutting down would not do: Nebius starts such a machine again.
metadata() {
  curl --silent --show-error --fail --max-time 20 --header 'Metadata: true' "http://metadata.nebius.internal/v1/$1"
}

id=$(metadata instance-data/id) && token=$(metadata iam/sa/token/access_token) || exit

# One gRPC message: five bytes that end with its length, and then field 1 with the length and text of the id.
printf '\0\0\0\0%b\n%b%s' "\\0$(printf %o $((${#id} + 2)))" "\\0$(printf %o ${#id})" "$id" |
  curl --silent --show-error --max-time 60 --http2 --output /dev/null --data-binary @- \
    --header @<(echo "Authorization: Bearer $token") --header 'Content-Type: application/grpc' --header 'TE: trailers' \
    https://compute.api.nebius.cloud/nebius.compute.v1.InstanceService/Delete

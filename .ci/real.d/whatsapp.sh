# WhatsApp has no server to install. So what our fake of it sends and takes is
# checked against Meta's OpenAPI specification, which no registry has: set
# WHATSAPP_SPEC to business-messaging-api_v23.0.yaml from the repository facebook/openapi.
if [ -z "${WHATSAPP_SPEC:-}" ]; then
  echo "skipped: WHATSAPP_SPEC does not name Meta's specification"
  exit 0
fi
cached json-schema from_pypi 'jsonschema==4.*' 'pyyaml==6.*'
CHATWEIR_WIRE_LOG=$(mktemp)
export CHATWEIR_WIRE_LOG
trap 'rm -f "$CHATWEIR_WIRE_LOG"' EXIT
real_tests . ./connectors/whatsapp
python3 -B .ci/real.d/whatsapp_spec.py "$WHATSAPP_SPEC" "$CHATWEIR_WIRE_LOG"

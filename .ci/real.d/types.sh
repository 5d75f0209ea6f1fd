# Telegram, Slack, Discord and OpenAI have no server to install. So what our fakes of
# them send and take is checked against each platform's published types.
cached wire-types from_npm @grammyjs/types@5.0 @slack/web-api@8.8 discord-api-types@0.38 openai@6.49 typescript@5.9
CHATWEIR_WIRE_LOG=$(mktemp)
export CHATWEIR_WIRE_LOG
trap 'rm -f "$CHATWEIR_WIRE_LOG"' EXIT
real_tests . -skip '^TestReal' ./connectors/telegram ./connectors/slack ./connectors/discord ./agents/openai
node .ci/real.d/wire-types.mjs "$cache/wire-types/lib" "$CHATWEIR_WIRE_LOG"

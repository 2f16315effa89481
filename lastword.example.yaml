# Copy this to lastword.yaml (under compose, to config/lastword.yaml), and keep what you change.
# The values that are in force here are the defaults. Every setting is in docs/settings.md.
# Secrets belong in .env, the environment or the secrets folder, which all win over this file.

## Unset, `lastword up` and `lastword chat` start a Redis of their own.
# redis_url: redis://localhost:6379
retention_seconds: 604800  # how long a settled chat is kept: 7 days
time_zone: UTC  # for the time that a model is told, and for the end of a day of usage
group_context: 0  # how many of a group's latest messages go with the next question there

## The fallback chain, tried in order (docs/providers.md). Unset, it comes from OPENAI_API_KEY and
## ANTHROPIC_API_KEY. The first entry's key can be given as LASTWORD_PROVIDERS__0__API_KEY.
# providers:
#   - api: openai-chat  # or openai-responses, or anthropic
#     base_url: https://llm.example.com/v1
#     model: your-model
#   - base_url: http://localhost:11434/v1
#     model: a-local-model
#     stream: false

## It needs LASTWORD_TELEGRAM__TOKEN too (docs/platforms/telegram.md).
# telegram:
#   allowed_users: [1001, 1002]  # nobody by default; * for everyone
#   agent: shop  # unset, the built-in agent answers

## A chat for your web page (docs/platforms/web.md).
# web:
#   enabled: true
#   origins: [https://app.example.com]

## Further agents: your own at a URL, or a built-in one with another persona (docs/agents.md).
# agents:
#   shop: {url: "http://shop:8000/agent"}
#   poet: {system_prompt: Answer in verse., chats: "telegram:-100123"}

## This server turns voice notes into text (docs/files.md).
# transcription:
#   base_url: https://api.openai.com/v1

agent:
  system_prompt: You are a helpful assistant in a chat. Be concise. You may use Markdown.
  tools: []  # Python files or modules, such as [tools.py] (docs/tools.md)
  approve: []  # tools that wait for a person's approval, such as [refund] (docs/approvals.md)
  when_busy: queue  # or interrupt, steer: what a second message does in mid-answer
  tool_seconds: 60
  max_steps: 20  # model replies in one turn
  history_turns: 50

## Questions and messages that recur (docs/long-jobs.md).
# schedules:
#   summary:
#     chat: telegram:1001
#     cron: 0 17 * * mon-fri
#     time_zone: Europe/Berlin
#     question: Sum up the day.

streaming:  # `streaming: false` is short for `enabled: false`
  enabled: true
  transport: auto  # or edit, draft, off
  buffer_threshold: 24  # characters that open a message at once
  cursor: " ▉"  # "" for none

display:
  show_reasoning: false
  tool_status: transient  # or kept, off

limits:
  question_chars: 32000
  inbox_depth: 20
#   turn_seconds: 900  # if it is set, it also holds for outside agents
#   user_tokens_per_day: 200000

# archive:  # docs/archive.md
#   url: sqlite:///archive.db
#   transcript_days: 365

http:  # probes and metrics; for ingress also the API and webhooks
  host: 127.0.0.1
  port: 8080

log:
  level: info
  format: auto  # text on a terminal, and otherwise json

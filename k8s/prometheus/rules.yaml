# scripts/copy_alerts.py writes this file. Change monitoring/alerts.yml, and run that.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: lastword
spec:
  # Prometheus alert rules for one lastword fleet. docs/monitoring.md says what to do about each.
  # Every watchdog reports the same gauges, hence max() and not sum().
  groups:
    - name: lastword
      rules:
        - alert: LastwordAnswerUndelivered
          expr: max(lastword_oldest_unacked_seconds{since="final"}) > 120
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: A finished answer has not reached its chat.

        - alert: LastwordCredentialsRefused
          expr: sum by (account) (rate(lastword_platform_calls_total{outcome="badcredentials"}[5m])) > 0
          labels: {severity: critical}
          annotations:
            summary: The platform refuses the credentials of {{ $labels.account }}.

        - alert: LastwordUnwatched
          expr: absent(lastword_backlog)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No watchdog reports the backlog.

        - alert: LastwordWorkUnclaimed
          expr: max by (stage) (lastword_backlog{stage=~"jobs_waiting|chats_waiting"}) > 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No worker has room for {{ $labels.stage }}.

        - alert: LastwordTurnsFailing
          expr: sum(rate(lastword_turns_total{status="failed"}[10m])) / sum(rate(lastword_turns_total[10m])) > 0.2
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: More than a fifth of turns end in a failure notice.

        - alert: LastwordRedisFull
          expr: max(lastword_redis_memory_ratio) >= 0.9
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Redis is full, and no new question is accepted.

        - alert: LastwordRedisFillingUp
          expr: max(lastword_redis_memory_ratio) > 0.75
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Redis has used three quarters of its memory.

        - alert: LastwordShardAway
          expr: min by (shard) (lastword_shard_away) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Redis does not serve shard {{ $labels.shard }}, so its chats wait.

        - alert: LastwordReplicaAway
          expr: max(lastword_redis_replica_away) > 0
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: No replica of Redis confirms writes, so a failover could lose questions.

        - alert: LastwordDeadLetters
          expr: max(lastword_backlog{stage="dead"}) > 0
          labels: {severity: warning}
          annotations:
            summary: There are turns that were given up on.

        - alert: LastwordSinkBehind
          expr: max by (sink) (lastword_sink_behind_seconds) > 120
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: The sink {{ $labels.sink }} is minutes behind the journal.

        - alert: LastwordSinkStuck
          expr: max by (sink) (lastword_sink_behind_seconds) > 43200  # limits.journal_seconds is 14 times that
          labels: {severity: critical}
          annotations:
            summary: The sink {{ $labels.sink }} is half a day behind, and its backlog fills Redis.

        - alert: LastwordTurnOverdue
          expr: max(lastword_oldest_unacked_seconds{since="accepted"}) > 1800  # twice limits.turn_seconds
          labels: {severity: warning}
          annotations:
            summary: A question has waited half an hour for its answer.

        - alert: LastwordPlatformFailing
          expr: |
            sum by (account) (rate(lastword_platform_calls_total{outcome=~"failed|unknown|throttled"}[5m]))
              / sum by (account) (rate(lastword_platform_calls_total[5m])) > 0.2
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: More than a fifth of the calls of {{ $labels.account }} fail or are throttled.

        - alert: LastwordProviderDown
          expr: max by (provider) (lastword_provider_down_seconds) > 120
          labels: {severity: warning}
          annotations:
            summary: The provider {{ $labels.provider }} is down, so turns skip it or wait for it.

        - alert: LastwordProviderFailing
          expr: sum by (provider) (rate(lastword_provider_fallbacks_total[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The provider {{ $labels.provider }} keeps being passed over.

        - alert: LastwordSlowFirstText
          expr: histogram_quantile(0.95, sum by (account, le) (rate(lastword_first_text_seconds_bucket[10m]))) > 30
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: One question in twenty on {{ $labels.account }} waits over 30 s for any text.

        # These events are rare. A counter is born at its first one, which increase() cannot see,
        # so each rule also counts a series that is new.
        - alert: LastwordWorkerLost
          expr: |
            sum by (role) (
              (lastword_takeovers_total unless lastword_takeovers_total offset 15m)
                or increase(lastword_takeovers_total[15m])
            ) > 0
          labels: {severity: warning}
          annotations:
            summary: Work was taken over from a lost {{ $labels.role }} worker.

        - alert: LastwordWatchdogRepaired
          expr: |
            sum by (repair) (
              (lastword_watchdog_requeues_total unless lastword_watchdog_requeues_total offset 15m)
                or increase(lastword_watchdog_requeues_total[15m])
            ) > 0
          labels: {severity: warning}
          annotations:
            summary: The watchdog had to repair a turn ({{ $labels.repair }}).

        - alert: LastwordUnknownSends
          expr: |
            sum by (account) (
              (lastword_unknown_sends_total unless lastword_unknown_sends_total offset 15m)
                or increase(lastword_unknown_sends_total[15m])
            ) > 0
          labels: {severity: info}
          annotations:
            summary: A chat on {{ $labels.account }} may hold a message twice.

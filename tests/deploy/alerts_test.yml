# For `promtool test rules`, which `make check-deploy` runs. Samples are a minute apart.
rule_files: [../../monitoring/alerts.yml]
tests:
  - name: a busy, healthy fleet with old mishaps raises nothing
    interval: 1m
    input_series:
      - {series: 'lastword_oldest_unacked_seconds{since="final"}', values: 11x40}
      - {series: 'lastword_oldest_unacked_seconds{since="accepted"}', values: 600x40}
      - {series: 'lastword_backlog{stage="jobs"}', values: 400x40}
      - {series: 'lastword_backlog{stage="jobs_waiting"}', values: 0x37 3 0 2}
      - {series: 'lastword_backlog{stage="dead"}', values: 0x40}
      - {series: lastword_redis_memory_ratio, values: 0.6x37 0.91 0.79 0.7}
      - {series: lastword_redis_replica_away, values: 0x38 1 0}
      - {series: 'lastword_shard_away{shard="3"}', values: 0x38 1 0}
      - {series: 'lastword_sink_behind_seconds{sink="archive"}', values: 1x38 70 130}
      - {series: 'lastword_turns_total{status="done"}', values: 0+50x40}
      - {series: 'lastword_turns_total{status="failed"}', values: 0+1x40}
      - {series: 'lastword_platform_calls_total{account="a",outcome="done"}', values: 0+500x40}
      - {series: 'lastword_platform_calls_total{account="a",outcome="throttled"}', values: 0+5x40}
      - {series: 'lastword_platform_calls_total{account="a",outcome="badcredentials"}', values: 4x40}
      - {series: 'lastword_provider_fallbacks_total{provider="p"}', values: 1x34 2x5}
      - {series: 'lastword_provider_down_seconds{provider="p"}', values: _x38 20 80 stale}
      - {series: 'lastword_first_text_seconds_bucket{account="a",le="30"}', values: 0+49x40}
      - {series: 'lastword_first_text_seconds_bucket{account="a",le="60"}', values: 0+50x40}
      - {series: 'lastword_first_text_seconds_bucket{account="a",le="+Inf"}', values: 0+50x40}
      - {series: 'lastword_takeovers_total{role="agent"}', values: 1x40}
      - {series: 'lastword_watchdog_requeues_total{repair="job"}', values: 1x40}
      - {series: 'lastword_unknown_sends_total{account="a"}', values: 1x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 40m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'lastword_oldest_unacked_seconds{since="final"}', values: 0+60x40}
      - {series: 'lastword_oldest_unacked_seconds{since="accepted"}', values: 0+60x40}
      - {series: 'lastword_backlog{stage="jobs_waiting"}', values: 5x40}
      - {series: 'lastword_backlog{stage="dead"}', values: 1x40}
      - {series: lastword_redis_memory_ratio, values: 0.95x40}
      - {series: lastword_redis_replica_away, values: 1x40}
      - {series: 'lastword_shard_away{shard="3"}', values: 1x40}
      - {series: 'lastword_shard_away{shard="4"}', values: 0x40}
      - {series: 'lastword_sink_behind_seconds{sink="hook:crm"}', values: 0+60x40}
      - {series: 'lastword_sink_behind_seconds{sink="hook:well"}', values: 0x40}
      - {series: 'lastword_sink_behind_seconds{sink="archive"}', values: 42000+60x40}
      - {series: 'lastword_turns_total{status="done"}', values: 0+5x40}
      - {series: 'lastword_turns_total{status="failed"}', values: 0+5x40}
      - {series: 'lastword_platform_calls_total{account="a",outcome="done"}', values: 0+5x40}
      - {series: 'lastword_platform_calls_total{account="a",outcome="failed"}', values: 0+5x40}
      - {series: 'lastword_platform_calls_total{account="b",outcome="badcredentials"}', values: 0+1x40}
      - {series: 'lastword_provider_fallbacks_total{provider="p"}', values: 0+1x40}
      - {series: 'lastword_provider_down_seconds{provider="p"}', values: 0+60x40}
      - {series: 'lastword_first_text_seconds_bucket{account="a",le="30"}', values: 0+5x40}
      - {series: 'lastword_first_text_seconds_bucket{account="a",le="60"}', values: 0+10x40}
      - {series: 'lastword_first_text_seconds_bucket{account="a",le="+Inf"}', values: 0+10x40}
      - {series: 'lastword_takeovers_total{role="agent"}', values: _x35 1x5}
      - {series: 'lastword_takeovers_total{role="delivery"}', values: 1x34 2x5}
      - {series: 'lastword_watchdog_requeues_total{repair="job"}', values: _x35 1x5}
      - {series: 'lastword_unknown_sends_total{account="a"}', values: _x35 1x5}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="LastwordAnswerUndelivered"}'}
          - {value: 1, labels: '{alertname="LastwordCredentialsRefused",account="b"}'}
          - {value: 1, labels: '{alertname="LastwordWorkUnclaimed",stage="jobs_waiting"}'}
          - {value: 1, labels: '{alertname="LastwordTurnsFailing"}'}
          - {value: 1, labels: '{alertname="LastwordRedisFull"}'}
          - {value: 1, labels: '{alertname="LastwordRedisFillingUp"}'}
          - {value: 1, labels: '{alertname="LastwordReplicaAway"}'}
          - {value: 1, labels: '{alertname="LastwordShardAway",shard="3"}'}
          - {value: 1, labels: '{alertname="LastwordDeadLetters"}'}
          - {value: 1, labels: '{alertname="LastwordSinkBehind",sink="hook:crm"}'}
          - {value: 1, labels: '{alertname="LastwordSinkBehind",sink="archive"}'}
          - {value: 1, labels: '{alertname="LastwordSinkStuck",sink="archive"}'}
          - {value: 1, labels: '{alertname="LastwordTurnOverdue"}'}
          - {value: 1, labels: '{alertname="LastwordPlatformFailing",account="a"}'}
          - {value: 1, labels: '{alertname="LastwordProviderDown",provider="p"}'}
          - {value: 1, labels: '{alertname="LastwordProviderFailing",provider="p"}'}
          - {value: 1, labels: '{alertname="LastwordSlowFirstText",account="a"}'}
          - {value: 1, labels: '{alertname="LastwordWorkerLost",role="agent"}'}
          - {value: 1, labels: '{alertname="LastwordWorkerLost",role="delivery"}'}
          - {value: 1, labels: '{alertname="LastwordWatchdogRepaired",repair="job"}'}
          - {value: 1, labels: '{alertname="LastwordUnknownSends",account="a"}'}

  - name: a watchdog that stops reporting is missed
    interval: 1m
    input_series:
      - {series: 'lastword_backlog{stage="dead"}', values: 0x5 stale}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: '{alertname="LastwordUnwatched"}'}

# For Prometheus's rule_files. It expects the daemons to be scraped as the job "rankwise".
groups:
  - name: rankwise
    rules:
      - alert: RankwiseDaemonDown
        expr: up{job="rankwise"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Jobs start unplaced unless another replica does."
      - alert: RankwiseStoreAway
        expr: rankwise_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its store. It serves only what is cached, and sees no revocation."
      - alert: RankwiseStoreFull
        expr: min_over_time(rankwise_store_writable[5m]) == 0
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} has refused writes. Its disk is full, or it is read-only."
      - alert: RankwiseInternalErrors
        expr: sum by (instance) (increase(rankwise_requests_total{code="internal"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} failed a request. Its log has the cause."
      - alert: RankwiseRefusingWork
        expr: >
          sum by (instance) (rate(rankwise_requests_total{code="resource_exhausted"}[5m]))
          / sum by (instance) (rate(rankwise_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses over 5% of calls for its queue, its memory or a user's rate."
      - alert: RankwiseMemoryNearlyFull
        expr: rankwise_memory_claimed_bytes / rankwise_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests hold over 90% of the --memory of {{ $labels.instance }}."
      - alert: RankwiseSlowFetches
        expr: >
          histogram_quantile(0.99, sum by (instance, le)
          (rate(rankwise_request_duration_seconds_bucket{operation=~".*RuleFile"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Starting jobs wait for rule files from {{ $labels.instance }}."
      - alert: RankwiseRecordsDropped
        expr: increase(rankwise_records_dropped_total[30m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} could not keep the record or detail of every placement."

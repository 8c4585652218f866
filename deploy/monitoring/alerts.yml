# Prometheus alert rules for anytimerec. Every host reports the same stored figures, so each rule takes their max.
# With several installations in one Prometheus, add the label that tells them apart to each `by` and `on`.
groups:
  - name: anytimerec
    rules:
      # A budget is released evenly, so it runs out near the end of its period. Looking back keeps the alert from
      # clearing at each renewal. A tenant with no periodic budget is built by grants only.
      - alert: AnytimerecBudgetExhausted
        expr: |
          max by (tenant) (anytimerec_build_behind) == 1
          and on (tenant)
          min_over_time(anytimerec_budget_remaining_cpu_seconds[1h]) < 0.05 * anytimerec_budget_limit_cpu_seconds
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} uses up its budget and still has work waiting"
          description: Its last model keeps serving. Raise the budget with `anytimerec tenant set`.

      # Age alone means nothing: a shop with no new purchases needs no new model.
      - alert: AnytimerecModelStale
        expr: |
          max by (tenant) (anytimerec_build_behind) == 1
          unless on (tenant)
          anytimerec_model_age_seconds < 3600
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} has work waiting, and serves no model from the last hour"
          description: Run `anytimerec tenant show` for the cause, and `anytimerec model list` to look for a pin.

      - alert: AnytimerecBuildsFailing
        expr: max by (tenant) (anytimerec_build_consecutive_failures) >= 3
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The last {{ $value }} build slices of {{ $labels.tenant }} failed"
          description: Failed slices are charged. `anytimerec tenant show` gives the error.

      - alert: AnytimerecNoBuilder
        expr: max(anytimerec_builders) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No builder is running
          description: Models keep serving, but learn nothing new.

      - alert: AnytimerecConsumerLag
        expr: max(anytimerec_consumer_lag_records) > 10000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Ingest is {{ $value | humanize }} records behind Kafka"
          description: Answers ignore those purchases until they are read.

      - alert: AnytimerecRecordsLost
        expr: max(increase(anytimerec_consumer_lost_records_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: Kafka deleted records before they were read
          description: Import or publish those orders again, which is safe to repeat, and lengthen the topic's retention.

      - alert: AnytimerecDeadLetters
        expr: max(delta(anytimerec_dead_letters[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Records are being set aside as dead letters
          description: "`anytimerec dead-letters list` shows the reasons."

      # While this fires, the rules above have no figures to read.
      - alert: AnytimerecDatabaseDown
        expr: anytimerec_database_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot read the database"
          description: Nothing is recorded or built until it is back.

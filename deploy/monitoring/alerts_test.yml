# promtool test rules alerts_test.yml.
rule_files: [alerts.yml]

tests:
  - name: only a tenant that runs out with work waiting is exhausted, once for all hosts and across a renewal
    interval: 1m
    input_series:
      - {series: 'anytimerec_budget_limit_cpu_seconds{tenant="short", instance="a"}', values: 300x120}
      - {series: 'anytimerec_budget_remaining_cpu_seconds{tenant="short", instance="a"}', values: 300-5x59 300-5x59}
      - {series: 'anytimerec_build_behind{tenant="short", instance="a"}', values: 1x120}
      - {series: 'anytimerec_build_behind{tenant="short", instance="b"}', values: 1x120}
      - {series: 'anytimerec_budget_limit_cpu_seconds{tenant="done"}', values: 300x120}
      - {series: 'anytimerec_budget_remaining_cpu_seconds{tenant="done"}', values: 0x120}
      - {series: 'anytimerec_build_behind{tenant="done"}', values: 0x120}
      - {series: 'anytimerec_budget_limit_cpu_seconds{tenant="grants-only"}', values: 0x120}
      - {series: 'anytimerec_budget_remaining_cpu_seconds{tenant="grants-only"}', values: 0x120}
      - {series: 'anytimerec_build_behind{tenant="grants-only"}', values: 1x120}
    alert_rule_test:
      - {alertname: AnytimerecBudgetExhausted, eval_time: 50m}
      - alertname: AnytimerecBudgetExhausted
        eval_time: 80m
        exp_alerts:
          - exp_labels: {tenant: short, severity: warning}
            exp_annotations:
              summary: short uses up its budget and still has work waiting
              description: Its last model keeps serving. Raise the budget with `anytimerec tenant set`.

  - name: an old or missing model is stale only while there is work waiting
    interval: 1m
    input_series:
      - {series: 'anytimerec_build_behind{tenant="stuck"}', values: 1x120}
      - {series: 'anytimerec_model_age_seconds{tenant="stuck"}', values: 0+60x120}
      - {series: 'anytimerec_build_behind{tenant="unbuilt"}', values: 0x59 1x60}
      - {series: 'anytimerec_build_behind{tenant="quiet"}', values: 0x120}
      - {series: 'anytimerec_model_age_seconds{tenant="quiet"}', values: 90000+60x120}
      - {series: 'anytimerec_build_behind{tenant="busy"}', values: 1x120}
      - {series: 'anytimerec_model_age_seconds{tenant="busy"}', values: 5x120}
    alert_rule_test:
      - {alertname: AnytimerecModelStale, eval_time: 85m}
      - alertname: AnytimerecModelStale
        eval_time: 95m
        exp_alerts:
          - exp_labels: {tenant: stuck, severity: warning}
            exp_annotations:
              summary: stuck has work waiting, and serves no model from the last hour
              description: &stale Run `anytimerec tenant show` for the cause, and `anytimerec model list` to look for a pin.
          - exp_labels: {tenant: unbuilt, severity: warning}
            exp_annotations:
              summary: unbuilt has work waiting, and serves no model from the last hour
              description: *stale

  - name: repeated failures alert until a slice succeeds, and single ones never do
    interval: 1m
    input_series:
      - {series: 'anytimerec_build_consecutive_failures{tenant="broken"}', values: 0 2 3 4 4 4 0}
      - {series: 'anytimerec_build_consecutive_failures{tenant="unlucky"}', values: 0 1 1 1 1 1 0}
    alert_rule_test:
      - alertname: AnytimerecBuildsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {tenant: broken, severity: warning}
            exp_annotations:
              summary: The last 4 build slices of broken failed
              description: Failed slices are charged. `anytimerec tenant show` gives the error.
      - {alertname: AnytimerecBuildsFailing, eval_time: 6m}

  - name: a builder may restart, but not stay away
    interval: 1m
    input_series:
      - {series: anytimerec_builders, values: 1 0 0 1 0x10}
    alert_rule_test:
      - {alertname: AnytimerecNoBuilder, eval_time: 7m}
      - alertname: AnytimerecNoBuilder
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No builder is running, description: "Models keep serving, but learn nothing new."}

  - name: a burst of lag passes, and lasting lag alerts
    interval: 1m
    input_series:
      - {series: anytimerec_consumer_lag_records, values: 900000x4 0x4 25000x15}
    alert_rule_test:
      - {alertname: AnytimerecConsumerLag, eval_time: 4m}
      - alertname: AnytimerecConsumerLag
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Ingest is 25k records behind Kafka
              description: Answers ignore those purchases until they are read.

  - name: a loss alerts at once and for an hour, and an old one does not
    interval: 1m
    input_series:
      - {series: anytimerec_consumer_lost_records_total, values: 40x9 41x80}
    alert_rule_test:
      - {alertname: AnytimerecRecordsLost, eval_time: 9m}
      - alertname: AnytimerecRecordsLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Kafka deleted records before they were read
              description: Import or publish those orders again, which is safe to repeat, and lengthen the topic's retention.
      - {alertname: AnytimerecRecordsLost, eval_time: 75m}

  - name: new dead letters alert, and a replay clears the alert
    interval: 1m
    input_series:
      - {series: anytimerec_dead_letters, values: 3 3 9 9 0}
    alert_rule_test:
      - {alertname: AnytimerecDeadLetters, eval_time: 1m}
      - alertname: AnytimerecDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Records are being set aside as dead letters
              description: "`anytimerec dead-letters list` shows the reasons."
      - {alertname: AnytimerecDeadLetters, eval_time: 4m}

  - name: the host that cannot read the database is named
    interval: 1m
    input_series:
      - {series: 'anytimerec_database_up{instance="a"}', values: 1 0 0}
      - {series: 'anytimerec_database_up{instance="b"}', values: 1 1 1}
    alert_rule_test:
      - alertname: AnytimerecDatabaseDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a cannot read the database, description: Nothing is recorded or built until it is back.}

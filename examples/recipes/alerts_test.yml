rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a lock that is held for 40 minutes
    interval: 1m
    input_series:
      - {series: 'holdfast_lock_held_seconds{name="deploy:production"}', values: 0+60x40 0x20}
      - {series: 'holdfast_lock_held_seconds{name="scheduler"}', values: 0+60x60}
    alert_rule_test:
      - {eval_time: 29m, alertname: LockHeldTooLong}
      - eval_time: 35m
        alertname: LockHeldTooLong
        exp_alerts:
          - exp_labels: {name: "deploy:production"}
            exp_annotations: {summary: "deploy:production has been held for 35m 0s"}
      - {eval_time: 45m, alertname: LockHeldTooLong}

  - name: a job with --once 22h that runs on two nights, and then no more
    interval: 1h
    input_series:
      - {series: 'holdfast_last_success_timestamp_seconds{name="nightly-report"}', values: 0x21 _ _ 86400x21}
    alert_rule_test:
      - {eval_time: 23h30m, alertname: NightlyJobDidNotRun}
      - {eval_time: 49h30m, alertname: NightlyJobDidNotRun}
      - eval_time: 50h30m
        alertname: NightlyJobDidNotRun
        exp_alerts: &missed
          - exp_labels: {name: nightly-report}
            exp_annotations: {summary: nightly-report has not succeeded for 26 hours}
      - {eval_time: 80h, alertname: NightlyJobDidNotRun, exp_alerts: *missed}

  - name: a restart, then an outage, then no exporter
    interval: 1m
    input_series:
      - {series: holdfast_up, values: 1 0 1 1 0 0 0 0 1 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: LockingIsDown}
      - eval_time: 7m
        alertname: LockingIsDown
        exp_alerts: &down
          - exp_annotations: {summary: "No lock can be taken, or the exporter is down"}
      - {eval_time: 8m, alertname: LockingIsDown}
      - {eval_time: 12m, alertname: LockingIsDown, exp_alerts: *down}

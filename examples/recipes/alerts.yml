groups:
  - name: holdfast
    rules:
      - alert: LockHeldTooLong
        expr: holdfast_lock_held_seconds{name=~"deploy:.*"} > 30 * 60
        annotations:
          summary: "{{ $labels.name }} has been held for {{ $value | humanizeDuration }}"
      - alert: NightlyJobDidNotRun
        expr: >-
          time() - max by (name) (max_over_time(holdfast_last_success_timestamp_seconds{name="nightly-report"}[26h])) > 26 * 3600
          or absent_over_time(holdfast_last_success_timestamp_seconds{name="nightly-report"}[26h])
        annotations:
          summary: "{{ $labels.name }} has not succeeded for 26 hours"
      - alert: LockingIsDown
        expr: holdfast_up == 0 or absent(holdfast_up)
        for: 2m
        annotations:
          summary: No lock can be taken, or the exporter is down

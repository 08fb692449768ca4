# Alert rules for the controller's metrics. With several regions, add your label for the region to each `by` and `max`.
groups:
  - name: nomad-maintenance
    rules:
      - alert: MaintenanceHasNoController
        expr: max(nomad_maintenance_controller_leader) == 0 or absent(nomad_maintenance_controller_leader)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No controller leads, so no maintenance is carried out.

      - alert: MaintenanceControllerCutOff
        expr: time() - nomad_maintenance_controller_last_contact_timestamp_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: Nomad has not answered the controller on {{ $labels.instance }} for 5 minutes.

      - alert: MaintenanceHalted
        expr: max by (run) (nomad_maintenance_run_state{state="halted"}) == 1
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.run }} has halted, and may hold nodes out. See `nomad-maintenance status {{ $labels.run }}`.'

      - alert: MaintenanceCannotStart
        expr: max by (run, state) (nomad_maintenance_run_state{state=~"refused|invalid"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.run }} is {{ $labels.state }}. See `nomad-maintenance status {{ $labels.run }}`.'

      - alert: MaintenancePausedForLong
        expr: max by (run) (nomad_maintenance_run_state{state="paused"}) == 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.run }} has waited a day for a person. See `nomad-maintenance status {{ $labels.run }}`.'

      - alert: MaintenanceFiringSkipped
        expr: max by (run) (nomad_maintenance_run_skipped_firings) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.run }} has skipped its last firing. See `nomad-maintenance status {{ $labels.run }}`.'

      - alert: MaintenanceSkippedNodes
        expr: max by (run) (nomad_maintenance_run_nodes{state="skipped"}) > 0
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.run }} could not take {{ $value }} nodes. See `nomad-maintenance status {{ $labels.run }}`.'

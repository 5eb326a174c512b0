rule_files:
- alerts.yml
tests:
- name: ProbewiseDown is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: up{job="probewise"}
    values: 1x10 0x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseDown
  - eval_time: 30m
    alertname: ProbewiseDown
    exp_alerts:
    - exp_labels:
        severity: critical
        job: probewise
      exp_annotations:
        summary: The API or its database cannot be reached.
- name: ProbewiseNoWorkers is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_workers_alive
    values: 2x10 0x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseNoWorkers
  - eval_time: 30m
    alertname: ProbewiseNoWorkers
    exp_alerts:
    - exp_labels:
        severity: critical
      exp_annotations:
        summary: No worker is running, so no case is decided.
- name: ProbewiseNoWorkersForJobs is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_workers_running_jobs
    values: 2x10 0x20
  - series: probewise_workers_alive
    values: 2x30
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseNoWorkersForJobs
  - eval_time: 30m
    alertname: ProbewiseNoWorkersForJobs
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: No worker runs jobs, so nothing is compared, retrained, reported on or archived.
- name: ProbewiseSealingRefused is quiet at first, and then fires at once
  interval: 1m
  input_series:
  - series: probewise_workers_refusing_to_seal
    values: 0x10 2x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseSealingRefused
  - eval_time: 11m
    alertname: ProbewiseSealingRefused
    exp_alerts:
    - exp_labels:
        severity: critical
      exp_annotations:
        summary: The store was rolled back, or the signing key is not its own; see /readyz.
- name: ProbewiseInboxStalled is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_inbox_oldest_age_seconds{problem="line"}
    values: 1x10 90x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseInboxStalled
  - eval_time: 30m
    alertname: ProbewiseInboxStalled
    exp_alerts:
    - exp_labels:
        severity: critical
        problem: line
      exp_annotations:
        summary: Inputs wait for more than a minute.
- name: ProbewiseCasesSetAside is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_cases_set_aside{problem="line"}
    values: 0x10 1x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseCasesSetAside
  - eval_time: 30m
    alertname: ProbewiseCasesSetAside
    exp_alerts:
    - exp_labels:
        severity: warning
        problem: line
      exp_annotations:
        summary: Workers cannot handle some cases; see Review in the console.
- name: ProbewiseResultsHeld is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_held_results{problem="line"}
    values: 0x10 3x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseResultsHeld
  - eval_time: 30m
    alertname: ProbewiseResultsHeld
    exp_alerts:
    - exp_labels:
        severity: warning
        problem: line
      exp_annotations:
        summary: Messages are held; see Held in the console.
- name: ProbewiseOrdersOverdue is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_overdue_orders{problem="line"}
    values: 0x10 3x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseOrdersOverdue
  - eval_time: 30m
    alertname: ProbewiseOrdersOverdue
    exp_alerts:
    - exp_labels:
        severity: warning
        problem: line
      exp_annotations:
        summary: Orders stay open past their deadline.
- name: ProbewiseServerErrors is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_http_requests_total{status="500"}
    values: 0x10 1+1x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseServerErrors
  - eval_time: 30m
    alertname: ProbewiseServerErrors
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: Requests fail; see the API's log.
- name: ProbewiseDrift is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_values_observed_total{problem="line",attribute="x",bin="0"}
    values: 0+20x10 260+60x20
  - series: probewise_values_observed_total{problem="line",attribute="x",bin="1"}
    values: 0+20x10 200x20
  - series: probewise_values_expected_total{problem="line",attribute="x",bin="0"}
    values: 0+20x10 230+30x20
  - series: probewise_values_expected_total{problem="line",attribute="x",bin="1"}
    values: 0+20x10 230+30x20
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseDrift
  - eval_time: 30m
    alertname: ProbewiseDrift
    exp_alerts:
    - exp_labels:
        severity: warning
        problem: line
        attribute: x
      exp_annotations:
        summary: An attribute's values are spread unlike those in training.
- name: ProbewiseMissLimitBroken is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_miss_rate_low{problem="lab",outcome="sick"}
    values: 0.01x10 0.03x20
  - series: probewise_miss_rate_low{problem="lab",outcome="well"}
    values: 0.2x31
  - series: probewise_miss_limit{problem="lab",outcome="sick"}
    values: 0.02x31
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseMissLimitBroken
  - eval_time: 30m
    alertname: ProbewiseMissLimitBroken
    exp_alerts:
    - exp_labels:
        severity: critical
        problem: lab
        outcome: sick
      exp_annotations:
        summary: Outcomes show that the model misses more cases than its limit allows.
- name: ProbewiseSubgroupOverMissLimit is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_subgroup_miss_rate_low{problem="lab",outcome="sick",attribute="sex",subgroup="F"}
    values: 0.01x10 0.03x20
  - series: probewise_subgroup_miss_rate_low{problem="lab",outcome="sick",attribute="sex",subgroup="M"}
    values: 0.01x31
  - series: probewise_miss_limit{problem="lab",outcome="sick"}
    values: 0.02x31
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseSubgroupOverMissLimit
  - eval_time: 30m
    alertname: ProbewiseSubgroupOverMissLimit
    exp_alerts:
    - exp_labels:
        severity: warning
        problem: lab
        outcome: sick
        attribute: sex
        subgroup: F
      exp_annotations:
        summary: Outcomes show that the model misses more of one subgroup than its limit allows.
- name: ProbewiseFalseAlarmsRose is quiet at first, and then fires
  interval: 1m
  input_series:
  - series: probewise_false_alarm_rate_low{problem="lab",outcome="sick"}
    values: 0.1x10 0.3x20
  - series: probewise_false_alarm_rate_expected{problem="lab",outcome="sick"}
    values: 0.2x31
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseFalseAlarmsRose
  - eval_time: 30m
    alertname: ProbewiseFalseAlarmsRose
    exp_alerts:
    - exp_labels:
        severity: warning
        problem: lab
        outcome: sick
      exp_annotations:
        summary: Outcomes show more false alarms than the model raised in training.
- name: ProbewiseTestReinstated fires at once, and for a day
  interval: 1m
  input_series:
  - series: probewise_test_reinstated{problem="line",test="leakage"}
    values: _x15 1x1500
  alert_rule_test:
  - eval_time: 10m
    alertname: ProbewiseTestReinstated
  - eval_time: 16m
    alertname: ProbewiseTestReinstated
    exp_alerts:
    - exp_labels:
        severity: critical
        problem: line
        test: leakage
      exp_annotations:
        summary: A skipped test has failed; list the units that skipped it with probewise cases suspects.
  - eval_time: 25h
    alertname: ProbewiseTestReinstated
- name: ProbewiseServerErrors fires on a first burst, and not again after a gap in the scrapes
  interval: 1m
  input_series:
  - series: probewise_http_requests_total{status="500"}
    values: _x20 7x20 _x30 7x10
  alert_rule_test:
  - eval_time: 23m
    alertname: ProbewiseServerErrors
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: Requests fail; see the API's log.
  - eval_time: 35m
    alertname: ProbewiseServerErrors
  - eval_time: 75m
    alertname: ProbewiseServerErrors
- name: ProbewiseOrdersRefused fires for an hour after each refusal, also after the first
  interval: 1m
  input_series:
  - series: probewise_orders_refused_total{problem="lab",test="iron"}
    values: _x10 1x100 2x10
  alert_rule_test:
  - eval_time: 5m
    alertname: ProbewiseOrdersRefused
  - eval_time: 12m
    alertname: ProbewiseOrdersRefused
    exp_alerts: &refused
    - exp_labels:
        severity: warning
        problem: lab
        test: iron
      exp_annotations:
        summary: The lab has refused orders, and their cases go on without the test.
  - eval_time: 90m
    alertname: ProbewiseOrdersRefused
  - eval_time: 115m
    alertname: ProbewiseOrdersRefused
    exp_alerts: *refused

groups:
- name: probewise
  rules:
  - alert: ProbewiseDown
    expr: up{job="probewise"} == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The API or its database cannot be reached.
  - alert: ProbewiseNoWorkers
    expr: probewise_workers_alive == 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: No worker is running, so no case is decided.
  - alert: ProbewiseNoWorkersForJobs
    expr: probewise_workers_running_jobs == 0 and on () probewise_workers_alive > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: No worker runs jobs, so nothing is compared, retrained, reported on or archived.
  - alert: ProbewiseSealingRefused
    expr: probewise_workers_refusing_to_seal > 0
    labels:
      severity: critical
    annotations:
      summary: The store was rolled back, or the signing key is not its own; see /readyz.
  - alert: ProbewiseInboxStalled
    expr: probewise_inbox_oldest_age_seconds > 60
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Inputs wait for more than a minute.
  - alert: ProbewiseCasesSetAside
    expr: probewise_cases_set_aside > 0
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Workers cannot handle some cases; see Review in the console.
  - alert: ProbewiseResultsHeld
    expr: probewise_held_results > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Messages are held; see Held in the console.
  - alert: ProbewiseOrdersOverdue
    expr: probewise_overdue_orders > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Orders stay open past their deadline.
  - alert: ProbewiseOrdersRefused
    # A test's first refusal makes a new series, which has no earlier value to increase from.
    expr: increase(probewise_orders_refused_total[1h]) > 0
      or (probewise_orders_refused_total > 0
      unless last_over_time(probewise_orders_refused_total[1d] offset 1h))
    labels:
      severity: warning
    annotations:
      summary: The lab has refused orders, and their cases go on without the test.
  - alert: ProbewiseServerErrors
    # A route's first failures make a new series, which has no earlier value to increase from.
    expr: sum(increase(probewise_http_requests_total{status="500"}[10m]) > 0
      or (probewise_http_requests_total{status="500"} > 0
      unless last_over_time(probewise_http_requests_total{status="500"}[1d] offset 10m))) > 0
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Requests fail; see the API's log.
  - alert: ProbewiseDrift
    expr: sum by (problem, attribute) (abs(increase(probewise_values_observed_total[1d]) - increase(probewise_values_expected_total[1d])))
      / 2 / sum by (problem, attribute) (increase(probewise_values_observed_total[1d])) > 0.25 and sum
      by (problem, attribute) (increase(probewise_values_observed_total[1d])) > 200
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: An attribute's values are spread unlike those in training.
  - alert: ProbewiseMissLimitBroken
    expr: probewise_miss_rate_low > probewise_miss_limit
    labels:
      severity: critical
    annotations:
      summary: Outcomes show that the model misses more cases than its limit allows.
  - alert: ProbewiseSubgroupOverMissLimit
    expr: probewise_subgroup_miss_rate_low > on (problem, outcome) group_left probewise_miss_limit
    labels:
      severity: warning
    annotations:
      summary: Outcomes show that the model misses more of one subgroup than its limit allows.
  - alert: ProbewiseFalseAlarmsRose
    expr: probewise_false_alarm_rate_low > probewise_false_alarm_rate_expected
    labels:
      severity: warning
    annotations:
      summary: Outcomes show more false alarms than the model raised in training.
  - alert: ProbewiseTestReinstated
    expr: probewise_test_reinstated unless probewise_test_reinstated offset 1d
    labels:
      severity: critical
    annotations:
      summary: A skipped test has failed; list the units that skipped it with probewise cases suspects.

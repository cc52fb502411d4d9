name: starter
# storage: lake          # where the Delta tables go
# timezone: UTC          # the zone of timestamps that name none
# schedule: "0 * * * *"  # with none, `dq ui` runs an update whenever a file lands
# destinations:
#   ops: {webhook: "${OPS_WEBHOOK_URL}"}  # or {apprise: "${SLACK_URL}"}; try it with `dq alerts test ops`
# alerts:
#   gates: {when: gate_closed, notify: [ops]}
# jobs:
#   nightly:                              # dq job run nightly
#     notify: {on_failure: [ops]}
#     tasks:
#       - {task_key: all, update: "*"}
#       - {task_key: summary, triage: "*", depends_on: [all], run_if: AT_LEAST_ONE_FAILED}

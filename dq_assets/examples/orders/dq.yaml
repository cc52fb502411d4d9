name: orders
schedule: "0 * * * *"
jobs:
  nightly:
    description: Publishes gold if silver passes, and sums up the quarantine if it does not.
    tasks:
      - {task_key: validate, update: [bronze.*, silver.*]}
      - {task_key: publish, update: [gold.*], depends_on: [validate]}
      - {task_key: summary, triage: silver.orders, depends_on: [validate], run_if: AT_LEAST_ONE_FAILED}

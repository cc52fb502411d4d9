name: starter
# storage: lake          # where the Delta tables go
# timezone: UTC          # the zone of timestamps that name none
# schedule: "0 * * * *"  # with none, `dq ui` runs an update whenever a file lands

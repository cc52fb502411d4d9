name: lakeflow
default_schema: bikes
configuration:
  landing: /Volumes/main/bikes/landing
  longest_ride_minutes: 240
paths:
  /Volumes/main/bikes/landing: landing

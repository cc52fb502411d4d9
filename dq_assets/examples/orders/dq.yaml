name: orders
schedule: "0 * * * *"

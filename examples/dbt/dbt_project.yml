name: scaling
profile: scaling

flags:
  send_anonymous_usage_stats: false

models:
  scaling:
    +materialized: table

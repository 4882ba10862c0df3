scaling:
  target: local
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('SCALING_DATABASE', 'demo.duckdb') }}"
      schema: analytics

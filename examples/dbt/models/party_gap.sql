-- depends_on: {{ ref('fit') }}
select * from irt.polarization('legislature')

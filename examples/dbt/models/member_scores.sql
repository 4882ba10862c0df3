-- depends_on: {{ ref('fit') }}
select subject, name, party, theta, lower, upper
from irt.scores('legislature')

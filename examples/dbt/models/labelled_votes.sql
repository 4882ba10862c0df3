select v.subject, v.item, v.term, v.response, m.name, m.party
from {{ source('legislature', 'votes') }} v
left join {{ source('legislature', 'members') }} m using (subject, term)

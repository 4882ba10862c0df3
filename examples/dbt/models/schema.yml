version: 2

sources:
  - name: legislature
    description: The simulated legislature that `sqlirt demo` makes.
    schema: main
    tables:
      - name: votes
      - name: members

models:
  - name: labelled_votes
    description: One row a vote, with the member's name and party in that term.
  - name: fit
    description: One row, with the version of the model `legislature` that is published.
  - name: member_scores
    description: One row a member.
    columns:
      - name: subject
        data_tests: [unique, not_null]
      - name: theta
        data_tests: [not_null]
  - name: party_gap
    description: One row a term, with the distance between the two parties.

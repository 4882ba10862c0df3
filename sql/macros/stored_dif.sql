-- One line an item and group, the flagged first: how far the group's predictor lies above that of
-- the other groups at the same ideal point.
CREATE OR REPLACE MACRO irt.dif(m, attribute, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}',
            by_labels := irt._texts([irt._typed(attribute)]), by_level := true)
    ),
    _scope AS MATERIALIZED (SELECT f.*, f.labels[1] AS label FROM irt._scope('_fit', NULL) f),
    _run AS MATERIALIZED (FROM irt._stored_check(
        '_scope', (SELECT 'dif by ' || label FROM _scope), (SELECT ' --dif ' || label FROM _scope)
    ))
SELECT i.item, d.value, d.shift, d.se, d.flagged, d.n
FROM _run r LEFT JOIN irt._item_shifts d USING (serial, run)
LEFT JOIN irt._item_parameters i USING (serial, item_index)
WHERE r.run > 0
ORDER BY d.place;
